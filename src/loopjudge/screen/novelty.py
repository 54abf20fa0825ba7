"""How new a call or a result is to the task, and how like the nearest earlier one."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loopjudge.screen.calls import Call
from loopjudge.screen.feedback import SHORT
from loopjudge.screen.figures import narrows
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

_MOST_TOOLS = 16
_LIKE_CALL, _LIKE_RESULT = 0.5, 0.6
_SHORTEST_NAME = 4
# One filter serves for results and for calls. A salt keeps them apart.
_IN_CALLS = np.uint64(0x5851F42D4C957F2D)


class CallNovelty(NamedTuple):
    size: int
    growth: int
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


class ResultNovelty(NamedTuple):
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
class Novelty:
    seen: Seen = field(default_factory=Seen)
    call_sketches: Sketches = field(default_factory=Sketches)
    result_sketches: Sketches = field(default_factory=Sketches)
    tools: dict[str, tuple[str, int]] = field(default_factory=dict)
    """Each tool's latest arguments: how they begin, and their size."""

    def of_message(self, message: str) -> float:
        """Take in the task or a reply, and give the share of its words that is new."""
        words = read_words(scrub(sample(message)))
        return _share(self.seen.add(ngrams(words.plain + words.numbers)[0]))

    def of_call(self, call: Call, words: Words, *, is_known: bool) -> CallNovelty:
        last, last_size = self.tools.get(call.names, (None, 0))
        size = len(words.plain) + len(words.numbers)
        growth = size - last_size if last_size else 0
        opening = call.text[:SHORT]
        remember(self.tools, call.names, (opening, size), _MOST_TOOLS)
        added: set[bytes] = set()
        kept: set[bytes] = set()
        dropped, renumbered, is_narrower = 0, False, False
        if last is not None and last != opening:
            old, new = read_words(last), words if len(call.text) <= SHORT else read_words(opening)
            were, are = {*old.plain, *old.numbers}, {*new.plain, *new.numbers}
            added, dropped = are - were - {BREAK}, len(were - are)
            kept = {word for word in are & were if len(word) >= _SHORTEST_NAME}
            renumbered = old.plain == new.plain and len(old.numbers) == len(new.numbers) > 0
            is_narrower = renumbered and narrows(old, new)
        if is_known:
            return CallNovelty(
                size, growth, 0, 0.0, 1.0, None, added, kept, dropped, 0.0, renumbered, is_narrower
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
        return CallNovelty(
            size,
            growth,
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

    def of_result(
        self,
        text: str,
        whole: str,
        call: Call,
        asked: Words,
        answers: Container[int],
        is_repeat: bool,
    ) -> ResultNovelty:
        """`text` is what is read of the `whole` result. `answers` has the keys of earlier ones."""
        if not text:
            return ResultNovelty(0, 0, 0, 0, 0, 0.0, 0.0, (False, False), False, 0.0, None, [], "")
        bulk = _bulk_key(whole)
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
        if own and (not is_repeat or call.kind == "edit"):
            new_words, new_grams = _without_echo(got.plain, echoed, new_words, new_grams)
            own = int(np.count_nonzero(new_grams))
        is_one = len(lines) > 1 and int(np.count_nonzero(new_lines)) == 1
        key = (int(grams.sum()) >> 12) ^ bulk
        is_known = key in answers or key ^ 1 in answers
        likeness, group = (1.0, 0) if is_known else self.result_sketches.nearest(grams)
        if not is_short:  # of a long result, only lines that changed in known words are cleared
            changed = [] if all_new else [lines[at] for at in np.flatnonzero(new_lines)[:20]]
            text = scrub(b"\n".join(changed)[: 4 * SHORT].decode(errors="replace"), join=False)
        return ResultNovelty(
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
