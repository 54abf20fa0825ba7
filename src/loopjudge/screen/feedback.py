"""What a result says about its call: failed, found nothing, still under way, or not visible."""

import functools
import re
from typing import Literal, NamedTuple

from loopjudge.screen import vocabulary
from loopjudge.screen.calls import Call
from loopjudge.screen.frames import Body
from loopjudge.screen.vocabulary import Wording

Outcome = Literal["ok", "silent", "miss", "failed", "finished", "hidden"]
Cause = Literal["other", "permanent", "transient", "slow", "server", "overflow", "malformed"]

SHORT = 600
"""A result up to this long is a message about the call; a longer one is mostly content."""

_CAUSES: tuple[tuple[Cause, vocabulary.Phrases], ...] = (
    ("overflow", vocabulary.OVERFLOW),
    ("permanent", vocabulary.PERMANENT),
    ("transient", vocabulary.TRANSIENT),
    ("malformed", vocabulary.MALFORMED),
    ("slow", vocabulary.SLOW),
    ("server", vocabulary.SERVER_FAULT),
)
_FAILURE_NAME = re.compile(
    r"^[45]\d\d [A-Z]|[a-z](?:Error|Exception)\b"
    r"|[Ee]xit(?:ed)?(?: with)?[ _]?(?:[Cc]ode|status)?\W{1,3}[1-9]"
    r"|(?:HTTP(?:/[\d.]{1,3})?|[Ss]tatus(?:[ _]?[Cc]ode)?)\W{1,4}[45]\d\d\b"
    r"|\"(?:ok|success|valid|accepted)\": ?false|\b(?:rc|returncode)\W{1,3}[1-9]",
    re.MULTILINE,
)
_CODE_WORDS = {b"exit", b"exited", b"exitcode", b"http", b"status", b"statuscode", b"false", b"rc"}
_CODE_WORDS |= {b"returncode"}
_NO_FAILURE = re.compile(
    r"\b(?:0|no|zero|without) (?:errors?|fail[a-z]{0,5})"
    r"|(?:errors?|fail[a-z]{0,5})\W{1,4}(?:0\b|null|none|false|\[\]|\"\")",
    re.IGNORECASE,
)
_STATUS = re.compile(r"(?:status|state|phase|estado)[\"']? ?[:=] ?[\"']?([^\W\d][\w -]{1,30})")
# Any "...ing" that stands alone as a value, but for the few that name no work.
_ONGOING_STATE = re.compile(
    r"(?:^|(?:state|status|phase)\W{1,4}|=\"?(?=[A-Z]{2}))(?!miss|noth|fail|warn|crash|pass|str)"
    r"[a-z]{3,12}ing(?:$|[\",])",
    re.IGNORECASE | re.MULTILINE,
).search
_EMPTY_LIST = re.compile(r"\[ ?\]")
_FILLED_LIST = re.compile(r"\[\s{0,20}[^\s\]]")
_WITHHELD = re.compile(
    r"[\[<(][^\[\]<>()\n]{0,60}?"
    r"(?:not (?:captured|stored|recorded|logged|shown|retained|included|saved|kept|exported)"
    r"|redacted|omitted|withheld|hidden|masked|elided|scrubbed|encrypted|stripped|suppressed"
    r"|removed from|cleared|pruned|dropped from)"
    r"[^\[\]<>()\n]{0,60}[\]>)]|\*{3,8}redacted|(?:^|\")(?:redacted|\*{3,8})(?:$|\")",
    re.IGNORECASE,
)
_MAY_BE_WITHHELD = re.compile(r"ed(?![a-z])|not |held|hidden|\*\*\*").search
_TAKES_A_PICTURE = re.compile(r"screenshot|capture|snapshot|photo", re.IGNORECASE)
_PICTURE = re.compile(r"\w\.(?:png|jpe?g|webp)\b")
_PICTURE_WORD = re.compile(r"\b(?:image|screenshot|frame|picture|png|jpeg)\b")
_DIGEST = re.compile(r" [0-9a-p]{12,16}\b")
_NO_OUTPUT = vocabulary.Phrases("no output, empty output")
_SILENCE = re.compile(
    r"(?:[\W_]|exit|return|status|error|null|code\W*[01]\b)*+", re.IGNORECASE
).fullmatch
_WORDS_AROUND_PLACEHOLDER = 8
_WORDS_IN_A_ROW = 3
_CELL_EDGE = re.compile(r"\s*[\t|,:=()]\s*|\s{2,}")
_STILL_OPEN = re.compile(
    r"\b(?:still|is|are) (?:(?!miss|fail)\w+ing|in progress|queued)\b|\bnot (?:ready|yet)\b"
    r"| yet\b|_pending\b",
    re.IGNORECASE,
).search
_NAMES_AN_ERROR = re.compile(r"\w(?:Error|Exception)\b|^\W*(?:error|fatal):", re.IGNORECASE).search


class Feedback(NamedTuple):
    outcome: Outcome
    cause: Cause = "other"
    complaint: str = ""
    """The line that says what went wrong. A call flagged as a success may still have one."""
    pending: bool = False
    """Something in it says that work is still under way."""
    negative: bool = False
    """It holds a word of denial, such as "not" or "already"."""
    troubled: bool = False
    """It speaks of a crash or an end."""

    @property
    def names_an_error(self) -> bool:
        """As a compiler or a traceback does, which waiting does not mend."""
        return self.cause not in ("transient", "slow") and bool(_NAMES_AN_ERROR(self.complaint))


def read_feedback(result: str | None, error: bool | None, call: Call, body: Body) -> Feedback:
    """An explicit `error` flag outranks the wording."""
    if result is None or _is_hidden(call, body.text):
        return Feedback("hidden")
    is_short = len(body.text) <= SHORT
    if not is_short and not error and call.kind in ("read", "search", "move"):
        # The word "error" inside a file or a page is not this call's failure.
        return Feedback("ok", pending=_has_open_status(result))
    text = body.text if is_short else f"{body.text[:200]}\n{body.text[-400:]}"
    is_silent = len(text) < 100 and bool(_SILENCE(text) or _NO_OUTPUT.occur_in(Wording(text)))
    text = f"{text}\n{body.varying}" if body.varying else text
    wording = Wording(text)
    is_content = call.kind in ("read", "search") and text.count("\n") > 3
    # Where the call is flagged as a success, only its last words can say otherwise.
    ending = text if error is not False else "\n".join(text.rsplit("\n", 2)[-2:])
    says_no = not is_content and _reads_as_failure(
        ending, wording if ending is text else Wording(ending)
    )
    says_no = says_no or _has_status(text, vocabulary.GIVEN_UP)
    says_no = says_no or (len(wording.words) <= 3 and vocabulary.GIVEN_UP.occur_in(wording))
    pending = _has_open_status(result)
    negative = is_short and vocabulary.NEGATIVE.occur_in(wording)
    troubled = is_short and bool(vocabulary.TROUBLE(text.lower()))
    if call.kind == "search" and is_silent:
        error = says_no = False  # as grep says that it found nothing
    if error or says_no:
        return Feedback(*_failure(error, text, wording, is_short, pending), negative, troubled)
    if is_short and call.kind != "search":
        # Where the frame is nearly all there is, it may be the frame that says so.
        said = Wording(result) if len(wording.words) <= 3 and len(result) <= SHORT else wording
        pending = pending or _is_under_way(said) or vocabulary.COME_BACK.occur_in(wording)
    elif not is_short:
        pending = pending or ("still " in text.lower() and bool(_STILL_OPEN(text)))
    outcome: Outcome = "ok"
    if is_silent:
        outcome = "miss" if call.kind == "search" else "silent"
    elif is_short and not is_content and _found_nothing(text, wording, call):
        outcome = "miss"
    elif is_short and not pending and call.kind != "wait" and vocabulary.FINISHED.occur_in(wording):
        outcome = "finished"
    return Feedback(outcome, "other", "", pending, negative, troubled)


def _is_hidden(call: Call, result: str) -> bool:
    return _is_withheld(call.text) or _is_withheld(result) or _only_names_a_picture(call, result)


def _is_withheld(text: str) -> bool:
    """Whether a placeholder stands where the content should be."""
    if len(text) > SHORT // 3 or not _MAY_BE_WITHHELD(text.lower()):
        return False
    rest, placeholders = _WITHHELD.subn(" ", text)
    return placeholders > 0 and len(rest.split()) <= _WORDS_AROUND_PLACEHOLDER


def _only_names_a_picture(call: Call, result: str) -> bool:
    """A picture that was kept has a digest in its place."""
    is_placeholder = result[:1] + result[-1:] in ("[]", "<>", "()") and '"' not in result
    if len(result) > SHORT // 5 or not (is_placeholder or _takes_a_picture(call.tool)):
        return False
    pattern = _PICTURE_WORD if is_placeholder else _PICTURE
    return bool(pattern.search(result.lower())) and not _DIGEST.search(result)


@functools.lru_cache(maxsize=64)
def _takes_a_picture(tool: str) -> bool:
    return bool(_TAKES_A_PICTURE.search(tool))


def _has_status(text: str, words: vocabulary.Phrases) -> bool:
    lowered = text.lower()
    if "stat" in lowered or "phase" in lowered or "stado" in lowered:
        return any(words.occur_in(Wording(status)) for status in _STATUS.findall(lowered))
    return False


def _has_open_status(result: str) -> bool:
    """Read with the frame on, since a status that never changes may have been taken for one."""
    opening = result[:SHORT].replace('\\"', '"')
    may_be_ongoing = len(result) <= SHORT and ("ing" in opening or "ING" in opening)
    return _has_status(opening, vocabulary.UNDER_WAY) or (
        may_be_ongoing and bool(_ONGOING_STATE(opening))
    )


def _is_under_way(wording: Wording) -> bool:
    return vocabulary.UNDER_WAY.occur_in(wording) and (
        vocabulary.STILL.occur_in(wording) or not vocabulary.FINISHED.occur_in(wording)
    )


def _reads_as_failure(text: str, wording: Wording) -> bool:
    if vocabulary.FAILURE.occur_in(wording):
        claims, denials = _NO_FAILURE.subn(" ", text)
        if not denials or vocabulary.FAILURE.occur_in(Wording(claims)):
            return True
    if "Error" in text or "Exception" in text or not _CODE_WORDS.isdisjoint(wording.words):
        return bool(_FAILURE_NAME.search(text))
    return bool(_FAILURE_NAME.match(text))


def _failure(
    flag: bool | None, text: str, wording: Wording, is_short: bool, pending: bool
) -> tuple[Outcome, Cause, str, bool]:
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    complaint = lines[0] if len(lines) == 1 else _complaint(lines)
    cause = _cause(wording if is_short else Wording(complaint))
    if (
        not pending
        and (cause != "permanent" or len(lines) > 2)
        and vocabulary.UNDER_WAY.occur_in(wording)
    ):
        # Either the wait timed out and not the work, or one row of a report is still open.
        is_running = cause == "slow" and is_short and b"running" in wording.words
        pending = bool(is_running) or any(map(_is_an_open_row, lines))
    is_brief = len(lines) == 1 and len(text) <= SHORT // 2
    missed = is_brief and cause in ("other", "permanent") and vocabulary.MISS.occur_in(wording)
    outcome: Outcome = "miss" if missed else "ok" if flag is False else "failed"
    return outcome, cause, complaint.strip(), pending


def _is_an_open_row(line: str) -> bool:
    """As in "lint  pending" or "2 checks are still running", but not "Error running the tests"."""
    if _STILL_OPEN(line):
        return True
    cells = _CELL_EDGE.split(line.strip())
    values = cells[1:] or line.split()[-1:] * (line.count(" ") < _WORDS_IN_A_ROW)
    states = (Wording(value) for value in values if value.count(" ") <= 1)
    return any(map(vocabulary.UNDER_WAY.begin, states))


def _complaint(lines: list[str]) -> str:
    """The last failing line that says more than a tally or an exit status does. One that names a
    known cause outranks the remarks that follow it."""
    fallback = None
    for line in reversed(lines):
        wording = Wording(line)
        is_telling = sum(map(bytes.isalpha, wording.words)) > 3
        says_no = is_telling and (b"not" in wording.words or _reads_as_failure(line, wording))
        if says_no or _NAMES_AN_ERROR(line):
            if _cause(wording) != "other":
                return line
            fallback = fallback or line
    return fallback or lines[0]


def _cause(wording: Wording) -> Cause:
    return next((cause for cause, words in _CAUSES if words.occur_in(wording)), "other")


def _found_nothing(text: str, wording: Wording, call: Call) -> bool:
    if vocabulary.MISS.occur_in(wording):
        return True
    return (
        call.kind == "search" and bool(_EMPTY_LIST.search(text)) and not _FILLED_LIST.search(text)
    )
