"""Holds each step against the task so far, and gives what it finds as numbers, not decisions."""

import math
import operator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopjudge.screen.calls import Call, read_call, read_talk
from loopjudge.screen.feedback import SHORT, Feedback, read_feedback
from loopjudge.screen.figures import Movement, find_movement, narrows, takes_a_batch
from loopjudge.screen.frames import Body, Frames
from loopjudge.screen.memory import Seen, Sketches, remember
from loopjudge.screen.text import (
    BREAK,
    SIZE_CAP,
    Words,
    hash_all,
    key_of,
    ngrams,
    read_words,
    sample,
    scrub,
)
from loopjudge.trace import Step

NEW_REPLY = 0.3
"""The share of new words from which a reply is news."""

_MOST_CALLS = 200
_MOST_TOOLS = 16
_MOST_NUMBERS = 200
_LIKE_CALL, _LIKE_RESULT, _SAME_EDIT = 0.5, 0.6, 0.8
_NEW_SHARE, _NEW_GRAMS = 0.05, 12
_RECEIPT_WORDS = 12
_IDLE_WORDS = 6
_TABLE_NUMBERS = 10
_SHORTEST_QUOTE = 4
_CALL_READ = 3000
# One filter serves for results and for calls. A salt keeps them apart.
_IN_CALLS = np.uint64(0x5851F42D4C957F2D)


class Measures(NamedTuple):
    """Shares run from 0 to 1, amounts are logarithms, and the rest are 0 or 1."""

    # How new the result is. What only echoes the call is not new.
    size: float
    new_grams: float
    new_amount: float
    new_words: float
    new_lines: float
    new_numbers: float
    only_edge: float
    """Nothing is new but a first or last line of the kind that may be a frame."""
    echo: float
    like_result: float
    """Jaccard similarity to the nearest earlier result."""
    same_answer: float
    same_complaint: float
    # Its numbers, against the last result in the same words: see Movement.
    moved: float
    steady: float
    falls: float
    by_one: float
    opaque: float
    counts_work: float
    counts_tries: float
    # How new the call is.
    call_size: float
    new_call_grams: float
    new_call_words: float
    new_call_amount: float
    like_call: float
    same_call: float
    # How it differs from the last call of its tool.
    added: float
    dropped: float
    recycled: float
    """Of the words added, those that earlier calls have used."""
    listed: float
    """Of the words that no call has used, those that the task or a result gave."""
    named: float
    """The result names something that was added."""
    names_kept: float
    """It names something that was in both calls, as an error does that the change left alone."""
    only_flags: float
    renumbered: float
    narrows: float
    undoes: float
    """An edit that was made before, and that another has followed."""
    # What the call does.
    parrots: float
    """The result is nothing but a piece of the call."""
    batch: float
    prose: float
    note: float
    edits: float
    acts: float
    searches: float
    reads: float
    moves: float
    delegates: float
    talks: float
    asks_status: float
    pauses: float
    seconds: float
    # What the result says.
    failed: float
    complains: float
    negative: float
    troubled: float
    missed: float
    finished: float
    pending: float
    hidden: float
    transient: float
    permanent: float
    new_reply: float
    """Of what the agent was told just before."""
    # In sum.
    exact: float
    """The same call and answer as an earlier step, but for noise."""
    learned: float
    changed: float


@dataclass(slots=True)
class Mark:
    """One step, measured."""

    call: Call
    feedback: Feedback
    measures: Measures
    pair: int
    """The same for one call with an answer in the same words."""
    call_group: int
    """The same for calls that are much alike, and for one tool's calls in prose."""
    result_group: int | None
    """The same for results that are much alike or make one complaint. None if it says nothing."""
    said: str
    """The result without its frame."""
    verbatim: bool
    """It is an exact repeat even in its clocks and ids."""
    retraces: bool
    """It is an exact repeat, and follows the same call as it did before."""
    period: int
    """How many steps ago the call was last made, or 0."""
    is_bookkeeping: bool
    """A note or a mere pause, which is neither news nor an attempt."""


class PastCall(NamedTuple):
    step: int
    changes: int
    """How many changes the agent had made by then."""
    answered: bool
    group: int


class PastAnswer(NamedTuple):
    raw: int
    numbers: str
    directions: dict[int, int]
    after: int
    """The call before it."""
    group: int


class _Asked(NamedTuple):
    """A call, against the earlier ones."""

    size: int
    new_words: int
    new_grams: float
    likeness: float
    group: int | None
    added: set[bytes]
    kept: set[bytes]
    dropped: int
    listed: float
    renumbered: bool
    narrows: bool


class _Got(NamedTuple):
    """A result, against the earlier ones."""

    key: int
    size: int
    new_words: int
    new_grams: int
    echoed_grams: int
    new_lines: float
    new_numbers: float
    new_edges: tuple[bool, bool]
    """Whether the only new line is the first, or the last, of several."""
    bulk_is_new: bool
    likeness: float
    group: int | None
    numbers: list[bytes]
    changing: str
    """Where numbers that have moved would be, cleared of clocks."""


@dataclass
class Measurer:
    """What one task has shown so far."""

    seen: Seen = field(default_factory=Seen)
    call_sketches: Sketches = field(default_factory=Sketches)
    result_sketches: Sketches = field(default_factory=Sketches)
    calls: dict[int, PastCall] = field(default_factory=dict)
    answers: dict[int, PastAnswer] = field(default_factory=dict)
    """By answer alone, and by call and answer together."""
    complaints: dict[int, int] = field(default_factory=dict)
    tools: dict[str, str] = field(default_factory=dict)
    """Each tool's latest arguments."""
    last_call: int = 0
    last_time: float | None = None
    changes: int = 0
    paused: bool = False
    """The agent has waited since its last attempt."""

    def read(self, message: str) -> float:
        """Take in the task or a reply, and give the share of its words that is new."""
        words = read_words(scrub(sample(message)))
        return _share(self.seen.add(ngrams(words.plain + words.numbers)[0]))

    def last_made(self, call: Call) -> PastCall | None:
        return self.calls.get(call.key) or self.calls.get(call.core)

    def measure(
        self, step: Step, number: int, frames: Frames, reply: str, new_reply: float, moved_on: bool
    ) -> Mark:
        """`reply` is what the agent was told just before, which is the feedback on a turn with no
        call. `moved_on` is true if the caller's own measure of progress has moved."""
        call = read_talk(step.reasoning) if step.tool is None else read_call(step.tool, step.args)
        result = (step.result or reply) if step.tool is None else step.result
        is_framed = step.tool and result is not None and not call.is_note and call.kind != "wait"
        body = frames.peel(result or "", call.tool) if is_framed else Body.of(result or "")
        feedback = read_feedback(result, step.error, call, body)
        failed, hidden = feedback.outcome in ("failed", "miss"), feedback.outcome == "hidden"
        words = read_words(sample(call.text, _CALL_READ))
        text = "" if hidden else _unquoted(body.text, call)
        got = self._hold_result(text, _bulk_key(result or ""), call, words)
        # An argument is commentary if the answer is too telling to be a mere receipt for it.
        identity = call.core if failed or got.size > 2 * _RECEIPT_WORDS else call.key
        past_call = self.calls.get(identity)
        asked = self._hold_call(call, words, is_known=past_call is not None)

        answer = got.key ^ failed
        past, same_words = self.answers.get(identity ^ answer), self.answers.get(answer)
        numbers = b" ".join(got.numbers[:_MOST_NUMBERS]).decode()
        earlier = past or same_words
        movement, directions = Movement(), earlier.directions if earlier else {}
        if earlier and earlier.numbers != numbers:
            before = earlier.numbers.split()
            movement, directions = find_movement(before, numbers.split(), directions, got.changing)
        is_noise = movement.counts_tries or (failed and movement.opaque and not movement.steady)
        was_told = new_reply > NEW_REPLY
        exact = past is not None and (not movement.moved or is_noise) and not moved_on
        exact = exact and not (step.tool and was_told)
        # A page of figures in familiar words is as new as its lines are.
        is_table = movement.moved >= _TABLE_NUMBERS or (
            call.kind == "read" and asked.renumbered and got.size > 4 * _RECEIPT_WORDS
        )
        is_table = is_table and got.new_lines > 0.7 and not failed
        is_unread = is_table or got.bulk_is_new

        call_group = (
            key_of(call.names)
            if call.is_prose or call.kind == "delegate"
            else asked.group or identity
        )
        call_group = past_call.group if past_call else call_group
        complaint = _complaint_key(feedback, call)
        same_complaint = complaint in self.complaints
        result_group = self.complaints.get(complaint) or (same_words and same_words.group)
        result_group = key_of(body.text) if is_unread else result_group or got.group or answer

        has_words = got.new_grams >= _NEW_GRAMS or got.new_grams > _NEW_SHARE * got.size
        has_words &= not (same_complaint and len(text) <= SHORT)
        has_numbers = got.new_numbers > 0.3 and not failed
        if earlier:
            has_numbers = movement.steady or (movement.moved > 0 and not failed and not is_noise)
        is_blind_and_new = hidden and not past_call and asked.new_words > 0
        learned = is_unread or has_words or has_numbers or is_blind_and_new or was_told or moved_on
        is_work = call.kind in ("edit", "action", "run") and not failed and not past_call
        changed = is_work and (asked.likeness < _SAME_EDIT or call.kind != "edit")
        is_receipt = not failed and not hidden and got.new_words <= _RECEIPT_WORDS
        is_idle = call.kind == "wait" and got.size <= _IDLE_WORDS and not feedback.pending
        is_bookkeeping = is_receipt and (call.is_note or is_idle) and not moved_on

        size, added = max(got.size, 1), len(asked.added)
        flags = "".join(word for word in call.text[:SHORT].lower().split(" ") if word[:1] == "-")
        seconds = step.time - self.last_time if step.time and self.last_time else 0
        measures = Measures(
            size=math.log1p(got.size + len(got.numbers)),
            new_grams=1.0 if is_unread else got.new_grams / size,
            new_amount=math.log1p(got.size if is_unread else got.new_grams),
            new_words=0.5 if is_unread else got.new_words / size,
            new_lines=got.new_lines,
            new_numbers=got.new_numbers,
            only_edge=any(map(operator.and_, got.new_edges, body.usual_edges)),
            echo=got.echoed_grams / size,
            like_result=0.0 if is_unread else 1.0 if same_words else got.likeness,
            same_answer=same_words is not None and (not movement.moved or is_noise),
            same_complaint=same_complaint,
            moved=math.log1p(movement.moved),
            steady=movement.steady or moved_on,
            falls=movement.falls,
            by_one=movement.by_one,
            opaque=movement.opaque,
            counts_work=movement.counts_work or moved_on,
            counts_tries=movement.counts_tries,
            call_size=math.log1p(asked.size),
            new_call_grams=asked.new_grams,
            new_call_words=asked.new_words / max(asked.size, 1),
            new_call_amount=math.log1p(asked.new_words),
            like_call=1.0 if past_call else asked.likeness,
            same_call=past_call is not None,
            added=math.log1p(added),
            dropped=math.log1p(asked.dropped),
            recycled=max(1 - asked.new_words / added, 0) if added else 0.0,
            listed=asked.listed,
            named=0 < added <= 4 and _names_one(body.text, asked.added),
            names_kept=failed and len(asked.kept) <= 8 and _names_one(body.text, asked.kept),
            only_flags=0 < added <= 4 and all(f"-{word.decode()}" in flags for word in asked.added),
            renumbered=asked.renumbered,
            narrows=asked.narrows,
            undoes=call.kind == "edit" and past_call is not None and added + asked.dropped > 0,
            parrots=bool(body.text) and len(body.text) < len(call.text) and body.text in call.text,
            batch=not failed and takes_a_batch(call, text),
            prose=call.is_prose,
            note=call.is_note,
            edits=call.kind == "edit",
            acts=call.kind == "action",
            searches=call.kind == "search",
            reads=call.kind == "read",
            moves=call.kind == "move",
            delegates=call.kind == "delegate",
            talks=call.kind == "talk",
            asks_status=call.asks_status,
            pauses=call.pauses or self.paused,
            seconds=math.log1p(max(seconds, 0) // 15),
            failed=feedback.outcome == "failed",
            complains=bool(feedback.complaint),
            negative=feedback.negative,
            troubled=feedback.troubled,
            missed=feedback.outcome == "miss",
            finished=feedback.outcome == "finished",
            pending=feedback.pending,
            hidden=hidden,
            transient=feedback.cause == "transient",
            permanent=feedback.cause in ("permanent", "malformed", "overflow"),
            new_reply=new_reply,
            exact=exact,
            learned=learned and not exact,
            changed=changed and not exact,
        )
        raw = key_of(body.text)
        mark = Mark(
            call,
            feedback,
            measures,
            identity ^ answer,
            call_group,
            result_group if got.size or failed else None,
            body.text,
            verbatim=past is not None and past.raw == raw and not body.guessed,
            retraces=exact and past is not None and past.after == self.last_call,
            period=number - past_call.step if past_call else 0,
            is_bookkeeping=is_bookkeeping,
        )

        now = PastAnswer(raw, numbers, directions, self.last_call, result_group)
        remember(self.answers, identity ^ answer, now, 2 * _MOST_CALLS)
        remember(self.answers, answer, now, 2 * _MOST_CALLS)
        if complaint:
            remember(self.complaints, complaint, result_group, _MOST_CALLS // 4)
        self.call_sketches.file_under(call_group)
        self.result_sketches.file_under(result_group)
        self.paused = is_bookkeeping and (is_idle or self.paused)
        if not is_bookkeeping:
            self.last_call, self.last_time = identity, step.time
            self.changes += is_work
        answered = not feedback.pending and feedback.cause != "transient"
        remember(
            self.calls, identity, PastCall(number, self.changes, answered, call_group), _MOST_CALLS
        )
        return mark

    def _hold_call(self, call: Call, words: Words, *, is_known: bool) -> _Asked:
        last = self.tools.get(call.names)
        opening = call.text[:SHORT]
        remember(self.tools, call.names, opening, _MOST_TOOLS)
        added: set[bytes] = set()
        kept: set[bytes] = set()
        dropped, renumbered, is_narrower = 0, False, False
        if last is not None and last != opening:
            old, new = read_words(last), words if len(call.text) <= SHORT else read_words(opening)
            were, are = {*old.plain, *old.numbers}, {*new.plain, *new.numbers}
            added, dropped = are - were - {BREAK}, len(were - are)
            kept = {word for word in are & were if len(word) >= _SHORTEST_QUOTE}
            renumbered = old.plain == new.plain and len(old.numbers) == len(new.numbers) > 0
            is_narrower = renumbered and narrows(old, new)
        size = len(words.plain) + len(words.numbers)
        if is_known:
            return _Asked(
                size, 0, 0.0, 1.0, None, added, kept, dropped, 0.0, renumbered, is_narrower
            )
        singles, grams = ngrams(
            [*words.plain, *words.numbers, BREAK, call.tool.encode(errors="replace")]
        )
        shingles = np.concatenate((singles, grams))
        is_new = self.seen.add(np.concatenate((shingles ^ _IN_CALLS, singles)))
        count = len(singles)
        unused, new_grams, ungiven = is_new[:count], is_new[count : 2 * count], is_new[2 * count :]
        new_words = int(np.count_nonzero(unused))
        listed = 1 - np.count_nonzero(unused & ungiven) / new_words if new_words else 0.0
        likeness, group = self.call_sketches.nearest(singles if call.is_prose else shingles)
        near = group if likeness >= _LIKE_CALL else None
        return _Asked(
            size,
            new_words,
            _share(new_grams),
            likeness,
            near,
            added,
            kept,
            dropped,
            listed,
            renumbered,
            is_narrower,
        )

    def _hold_result(self, text: str, bulk: int, call: Call, asked: Words) -> _Got:
        if not text:
            return _Got(0, 0, 0, 0, 0, 0.0, 0.0, (False, False), False, 0.0, None, [], "")
        is_short = len(text) <= SHORT
        text = scrub(text) if is_short else text
        got, echoed = read_words(text), {*asked.plain, *asked.numbers} - {BREAK}
        numbers = [word for word in got.numbers if word not in echoed]
        lines = text.encode(errors="replace").split(b"\n")
        singles, grams = ngrams(got.plain)
        others = hash_all([*numbers, *lines, b"bulk %d" % bulk])
        is_new = self.seen.add(np.concatenate((singles, grams, others)))
        size, first_line = len(singles), 2 * len(singles) + len(numbers)
        new_words, new_grams = is_new[:size], is_new[size : 2 * size]
        new_numbers, new_lines = is_new[2 * size : first_line], is_new[first_line:-1]
        all_new = own = int(np.count_nonzero(new_grams))
        # The echo of a repeated call is old already, and must not hide the new words beside it.
        if own and (call.key not in self.calls or call.kind == "edit"):
            new_words, new_grams = _without_echo(got.plain, echoed, new_words, new_grams)
            own = int(np.count_nonzero(new_grams))
        is_one = len(lines) > 1 and int(np.count_nonzero(new_lines)) == 1
        key = (int(grams.sum()) >> 12) ^ bulk
        is_known = key in self.answers or key ^ 1 in self.answers
        likeness, group = (1.0, 0) if is_known else self.result_sketches.nearest(grams)
        if not is_short:  # of a long result, only lines that changed in known words are cleared
            changed = [] if all_new else [lines[at] for at in np.flatnonzero(new_lines)[:20]]
            text = scrub(b"\n".join(changed)[: 4 * SHORT].decode(errors="replace"), join=False)
        return _Got(
            key,
            size,
            int(np.count_nonzero(new_words)),
            own,
            all_new - own,
            _share(new_lines),
            _share(new_numbers),
            (is_one and bool(new_lines[0]), is_one and bool(new_lines[-1])),
            bool(bulk and is_new[-1]),
            likeness,
            group if likeness >= _LIKE_RESULT else None,
            numbers,
            text,
        )


def _share(flags: NDArray[np.bool_]) -> float:
    return np.count_nonzero(flags) / len(flags) if len(flags) else 0.0


def _unquoted(result: str, call: Call) -> str:
    """A result that quotes its call would otherwise differ whenever the call does."""
    for value in call.values:
        if _SHORTEST_QUOTE <= len(value) <= len(result) and not value.isdigit():
            result = result.replace(value, " ")
    return result


def _names_one(result: str, words: set[bytes]) -> bool:
    opening = result[:SHORT].lower()
    return any(word.decode() in opening for word in words)


def _without_echo(
    words: list[bytes],
    echoed: set[bytes],
    new_words: NDArray[np.bool_],
    new_grams: NDArray[np.bool_],
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """The new words that are not the call's, and the new trigrams that owe nothing to those."""
    if echoed.isdisjoint(words):
        return new_words, new_grams
    is_echo = np.frombuffer(
        b"\0%b\0" % bytes(map(echoed.__contains__, filter(BREAK.__ne__, words))), bool
    )
    new_words = new_words & ~is_echo[1:-1]
    return new_words, new_words | new_grams & ~(is_echo[:-2] | is_echo[1:-1] | is_echo[2:])


def _bulk_key(result: str) -> int:
    """A hash of what a sample leaves out. The ends, where clocks and ids gather, are in the sample.
    Cutting at a line's end keeps a longer id there from shifting the rest."""
    if len(result) <= 2 * SIZE_CAP:
        return 0
    edge = SIZE_CAP // 3
    start, end = result.rfind("\n", 0, edge) + 1, result.find("\n", len(result) - edge)
    return key_of(result[start : end if end > 0 else None])


def _complaint_key(feedback: Feedback, call: Call) -> int:
    """By its last words, since each client puts its own in front."""
    if not feedback.complaint:
        return 0
    words = read_words(scrub(_unquoted(feedback.complaint[-SHORT:], call))).plain
    return key_of(b" ".join(words[-4 if feedback.cause in ("permanent", "transient") else -7 :]))
