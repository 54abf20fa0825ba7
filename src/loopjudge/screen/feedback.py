"""What a result says about its call: failed, found nothing, still under way, or not visible."""

import functools
import re
from typing import Literal, NamedTuple

from loopjudge.screen import vocabulary
from loopjudge.screen.calls import Call
from loopjudge.screen.vocabulary import Wording
from loopjudge.trace import Step

Outcome = Literal["ok", "silent", "miss", "failed", "pending", "finished", "hidden"]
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
    r"|[Ee]xit(?:ed with)?[ _]?(?:code|status)?\W{1,3}[1-9]"
    r"|(?:HTTP(?:/[\d.]{1,3})?|[Ss]tatus(?:[ _]?[Cc]ode)?)\W{1,4}[45]\d\d\b"
    r"|\"(?:ok|success|valid)\": ?false|\b(?:rc|returncode)\W{1,3}[1-9]"
)
_CODE_WORDS = {b"exit", b"exited", b"exitcode", b"http", b"status", b"statuscode", b"false", b"rc"}
_CODE_WORDS |= {b"returncode"}
_NO_FAILURE = re.compile(
    r"\b(?:0|no|zero|without) (?:errors?|fail[a-z]{0,5})"
    r"|(?:errors?|fail[a-z]{0,5})\W{1,4}(?:0\b|null|none|false|\[\]|\"\")",
    re.IGNORECASE,
)
_STATUS = re.compile(r"(?:status|state|phase|estado)[\"']? ?[:=] ?[\"']?([^\W\d][\w -]{1,30})")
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
_WORDS_AROUND_PLACEHOLDER = 8


class Feedback(NamedTuple):
    outcome: Outcome
    cause: Cause = "other"
    complaint: str = ""
    """For a failure, the line that says what went wrong."""

    @property
    def failed(self) -> bool:
        return self.outcome in ("failed", "miss")


def read_feedback(step: Step, call: Call) -> Feedback:
    if step.result is None or (len(call.text) < 100 and _is_withheld(call.text)):
        return Feedback("hidden")
    is_short = len(step.result) <= SHORT
    if is_short and (_is_withheld(step.result) or _only_names_a_picture(step)):
        return Feedback("hidden")
    if not is_short and not step.error and call.kind in ("read", "search", "move", "edit"):
        # The word "error" inside a file or a page is not this call's failure.
        return _stated_status(step.result[:SHORT]) or Feedback("ok")
    text = step.result if is_short else f"{step.result[:200]}\n{step.result[-400:]}"
    wording = Wording(text)
    if len(text) < 100 and (not text.strip() or _NO_OUTPUT.occur_in(wording)):
        if call.kind == "search" or (call.pages and call.kind != "edit"):
            return Feedback("miss")
        if not step.error and not vocabulary.UNDER_WAY.occur_in(wording):
            return Feedback("silent")
    stated = None if step.error else _stated_status(text)
    if stated:
        return stated
    is_content = call.kind in ("read", "search") and text.count("\n") > 3
    says_no = not is_content and (_reads_as_failure(text, wording) or _declines(wording, call))
    if step.error or says_no or _is_terminal(text):
        failure = _failure(text, wording, is_short)
        # It was the wait that timed out, not the work.
        still_running = failure.cause == "slow" and is_short and b"running" in wording.words
        return Feedback("pending") if still_running else failure
    if is_short and not is_content and _found_nothing(text, wording, call):
        return Feedback("miss")
    return Feedback(_state(wording) if is_short and call.kind != "search" else "ok")


def _is_withheld(text: str) -> bool:
    """Whether a placeholder stands where the content should be."""
    if len(text) > SHORT // 3 or not _MAY_BE_WITHHELD(text.lower()):
        return False
    rest, placeholders = _WITHHELD.subn(" ", text)
    return placeholders > 0 and len(rest.split()) <= _WORDS_AROUND_PLACEHOLDER


def _only_names_a_picture(step: Step) -> bool:
    """A picture that was kept has a digest in its place."""
    result = (step.result or "").lower()
    is_placeholder = result[:1] + result[-1:] in ("[]", "<>", "()") and '"' not in result
    if len(result) > SHORT // 5 or not (is_placeholder or _takes_a_picture(step.tool or "")):
        return False
    pattern = _PICTURE_WORD if is_placeholder else _PICTURE
    return bool(pattern.search(result)) and not _DIGEST.search(result)


@functools.lru_cache(maxsize=64)
def _takes_a_picture(tool: str) -> bool:
    return bool(_TAKES_A_PICTURE.search(tool))


def _stated_status(text: str) -> Feedback | None:
    """A status field that says "under way" outranks stray words elsewhere in the result."""
    return Feedback("pending") if _has_status(text, vocabulary.UNDER_WAY) else None


def _has_status(text: str, words: vocabulary.Phrases) -> bool:
    lowered = text.lower()
    if "status" in lowered or "state" in lowered or "phase" in lowered or "stado" in lowered:
        return any(words.occur_in(Wording(status)) for status in _STATUS.findall(lowered))
    return False


def _is_terminal(text: str) -> bool:
    return _has_status(text, vocabulary.GIVEN_UP)


def _reads_as_failure(text: str, wording: Wording) -> bool:
    if vocabulary.FAILURE.occur_in(wording):
        claims, denials = _NO_FAILURE.subn(" ", text)
        if not denials or vocabulary.FAILURE.occur_in(Wording(claims)):
            return True
    if "Error" in text or "Exception" in text or not _CODE_WORDS.isdisjoint(wording.words):
        return bool(_FAILURE_NAME.search(text))
    return bool(_FAILURE_NAME.match(text))


def _declines(wording: Wording, call: Call) -> bool:
    """A tool that acts, and answers with one sentence that holds "not", has seldom acted."""
    is_sentence = b"not" in wording.words and 5 <= len(wording.words) <= 25
    acts = call.kind in ("run", "action", "edit")
    return is_sentence and acts and not vocabulary.UNDER_WAY.occur_in(wording)


def _failure(text: str, wording: Wording, is_short: bool) -> Feedback:
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    complaint = lines[0] if len(lines) == 1 else _complaint(lines)
    cause = _cause(wording if is_short else Wording(complaint))
    is_brief = len(lines) == 1 and len(text) <= SHORT // 2 and not _is_terminal(text)
    missed = is_brief and cause in ("other", "permanent") and vocabulary.MISS.occur_in(wording)
    return Feedback("miss" if missed else "failed", cause, complaint.strip())


def _complaint(lines: list[str]) -> str:
    """The last failing line that says more than a tally or an exit status does. One that names a
    known cause outranks the remarks that follow it."""
    fallback = None
    for line in reversed(lines):
        wording = Wording(line)
        if sum(map(bytes.isalpha, wording.words)) > 3 and (
            b"not" in wording.words or _reads_as_failure(line, wording)
        ):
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


def _state(wording: Wording) -> Outcome:
    finished = vocabulary.FINISHED.occur_in(wording)
    if vocabulary.UNDER_WAY.occur_in(wording) and (
        not finished or vocabulary.STILL.occur_in(wording)
    ):
        return "pending"
    return "finished" if finished else "ok"
