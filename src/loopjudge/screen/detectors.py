"""The detectors. Each says which steps are attempts at the same thing, and what may come between
two attempts without ending the series."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from loopjudge.screen.marks import Mark
from loopjudge.screen.words import key_of
from loopjudge.verdict import Label


class Gap(NamedTuple):
    """What happened since a series' last attempt, up to and including the current step."""

    turns: int
    news: int
    changes: int
    edits: int
    ends_in_news: bool
    """The current step itself brought information."""


def _nothing_new(gap: Gap) -> bool:
    return not gap.news and not gap.changes


def _back_to_back(gap: Gap) -> bool:
    return gap.turns <= 1 and _nothing_new(gap)


def _little_new(gap: Gap) -> bool:
    stale = gap.turns - gap.news
    return not gap.changes and (not gap.news or stale >= max(gap.news, 2))


@dataclass(frozen=True)
class Detector:
    name: str
    says: str
    """What a series of this kind shows, after "5 times, "."""
    key: Callable[[Mark], int | None]
    """Steps with equal keys are one series. None leaves the step out."""
    spans: Callable[[Gap], bool] = _nothing_new
    patience: float = 1
    """How many times `min_cycles` it takes to make a loop."""
    until_then: Label = "progressing"
    most_new: float = 1
    """The share of its steps that may have brought something new, in a loop."""

    @functools.cached_property
    def salt(self) -> int:
        """Keeps its keys apart from those of the other detectors."""
        return key_of(self.name)


def _same_call(mark: Mark) -> int | None:
    return mark.call.key if mark.tool else None


def _same_call_and_result(mark: Mark) -> int | None:
    return mark.call.key ^ mark.answer if mark.tool and mark.call.kind != "wait" else None


def _same_blocker(mark: Mark) -> int | None:
    return None if mark.listed and mark.feedback.outcome == "miss" else mark.blocker


def _same_failing_call(mark: Mark) -> int | None:
    return None if mark.blocker is None else mark.call.key ^ mark.blocker


def _same_wall(mark: Mark) -> int | None:
    return _same_failing_call(mark) if mark.feedback.cause in ("permanent", "slow") else None


def _recurring_failure(mark: Mark) -> int | None:
    return _same_blocker(mark) if mark.tool and mark.feedback.cause != "malformed" else None


def _same_tool(mark: Mark, when: bool) -> int | None:
    return key_of(mark.tool) if when else None


def _one_series(when: bool) -> int | None:
    return 0 if when else None


def _is_reworded_search(mark: Mark) -> bool:
    if mark.call.kind != "search" or mark.feedback.outcome == "hidden":
        return False
    # Another name or folder may rule something out; another phrasing of one question does not.
    return mark.feedback.outcome != "miss" or mark.call.is_phrase


def _same_answer(mark: Mark) -> int | None:
    if mark.repeated or mark.listed or mark.call.kind in ("edit", "wait", "talk", "action"):
        return None
    answered = mark.feedback.outcome in ("ok", "finished")
    past_the_end = mark.call.pages and mark.feedback.outcome == "miss"
    return key_of(mark.tool) ^ mark.answer if answered or past_the_end else None


def _same_status_check(mark: Mark) -> int | None:
    if mark.feedback.outcome == "pending":
        return _same_call(mark)
    looks = mark.feedback.outcome == "ok" and mark.call.kind in ("read", "run")
    return _same_call_and_result(mark) if looks and mark.gain == "information" else None


def _is_malformed(mark: Mark) -> bool:
    return mark.feedback.cause == "malformed" or (not mark.tool and mark.blocker is not None)


def _is_aimless(mark: Mark) -> bool:
    """Exact laps are left to `repeated_cycle`, which counts them properly."""
    excused = mark.retraces or mark.narrows or mark.listed or mark.call.kind in ("wait", "talk")
    return mark.gain == "nothing" and not excused and mark.feedback.outcome != "pending"


CHANTING = Detector("chanting", "one message repeated the same words", lambda _: None)
STALL = Detector(
    "no_new_information",
    "a step brought nothing new",
    lambda mark: _one_series(_is_aimless(mark)),
)

# Where several detectors find one episode, the earlier in this list describes it.
DETECTORS = (
    Detector(
        "malformed_calls",
        "the call was rejected as malformed",
        lambda mark: _one_series(_is_malformed(mark)),
    ),
    Detector(
        "context_overflow",
        "the context overflowed or was summarised, with no work done in between",
        lambda mark: _one_series(mark.after_summary or mark.feedback.cause == "overflow"),
    ),
    Detector("identical_streak", "the same call got the same result", _same_call, _back_to_back),
    Detector("repeated_cycle", "the same calls came round with nothing new", _same_call),
    Detector("same_blocker", "different calls met the same blocker", _same_blocker),
    Detector(
        "failure_streak",
        "the tool failed in a way already seen",
        lambda mark: _same_tool(mark, mark.feedback.outcome == "failed"),
        _back_to_back,
        patience=1.4,
    ),
    Detector(
        "repeated_edit",
        "nearly the same change was made in the same place",
        lambda mark: mark.twin,
    ),
    Detector(
        "piling_edit",
        "the very same edit was applied again",
        lambda mark: mark.call.key if mark.call.kind == "edit" else None,
        lambda gap: gap.turns <= 6 and gap.news <= 1 and not (gap.changes or gap.ends_in_news),
    ),
    Detector("undone_edits", "an edit undid an earlier one", lambda mark: _one_series(mark.undoes)),
    Detector(
        "alternation",
        "the run went back to the state before last",
        lambda mark: _one_series(mark.flips),
        patience=2,
    ),
    Detector(
        "reworded_search",
        "a search in other words found nothing new",
        lambda mark: _same_tool(mark, _is_reworded_search(mark)),
    ),
    Detector("same_answer", "a different call got an answer already seen", _same_answer),
    Detector(
        "empty_searches",
        "a search found nothing",
        lambda mark: _one_series(mark.feedback.outcome == "miss" and not mark.listed),
        patience=1.4,
        until_then="benign_hypothesis_testing",
    ),
    Detector(
        "talk_without_action",
        "the agent spoke without acting",
        lambda mark: _one_series(mark.call.kind == "talk" and mark.blocker is None),
        _back_to_back,
    ),
    Detector(
        "delegation",
        "the work was handed on and came back undone",
        lambda mark: key_of(mark.call.recipient) if mark.defers else None,
    ),
    Detector(
        "window_count",
        "the same call got a result already seen, with little new in between",
        _same_call_and_result,
        _little_new,
    ),
    Detector(
        "permanent_blocker",
        "the same call met a blocker that nothing in between removed",
        _same_wall,
        lambda gap: gap.turns <= 16 and not gap.ends_in_news,
    ),
    Detector(
        "unchanged_failure",
        "the same check failed in the same way after an edit",
        _same_failing_call,
        lambda gap: gap.turns <= 8 and not gap.news and gap.changes == gap.edits,
        patience=1.2,
        until_then="benign_hypothesis_testing",
    ),
    STALL,
    Detector(
        "recurring_failure",
        "one failure recurred while the agent tried other things",
        _recurring_failure,
        lambda gap: gap.turns <= 8 and not gap.ends_in_news,
        patience=math.inf,
        until_then="benign_hypothesis_testing",
    ),
    Detector(
        "recurring_result",
        "one call got the same result while the agent did other things",
        _same_call_and_result,
        lambda gap: gap.turns <= 12,
        patience=math.inf,
    ),
    Detector(
        "low_yield",
        "a step brought nothing new, among few that did",
        lambda mark: _one_series(_is_aimless(mark)),
        lambda gap: gap.news + gap.changes <= 1,
        patience=1.8,
        most_new=0.3,
    ),
    Detector(
        "scattered_repeats",
        "a step brought nothing new, amid other work",
        lambda mark: _one_series(_is_aimless(mark)),
        lambda gap: gap.news + gap.changes <= 2,
        patience=math.inf,
    ),
    Detector(
        "blind_revisits",
        "the agent went back to a call whose result is not recorded",
        lambda mark: _one_series(_is_aimless(mark) and mark.feedback.outcome == "hidden"),
        lambda gap: gap.news + gap.changes <= 2,
        patience=1.4,
        most_new=0.5,
    ),
    Detector(
        "status_checks",
        "the agent checked on something that kept moving",
        _same_status_check,
        lambda gap: gap.turns <= 4 and not gap.changes,
        patience=math.inf,
        until_then="benign_polling",
    ),
    CHANTING,
)
BY_NAME = {detector.name: detector for detector in DETECTORS}
DETECTOR_NAMES = tuple(BY_NAME)
