"""Whether the judge's confidence means anything, and where to cut it for a wanted precision."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loopjudge.agreement.matching import Pair
from loopjudge.agreement.scores import LoopScore, score_loops

_BINS = 10


@dataclass(frozen=True)
class Bin:
    low: float
    high: float
    n: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Calibration:
    """Confidence against being right on loop or not."""

    n: int
    confidence: float
    accuracy: float
    ece: float
    """Expected calibration error: the gap between the two in a bin, averaged over the runs."""
    brier: float
    bins: list[Bin]


@dataclass(frozen=True)
class Threshold:
    target_precision: float
    confidence: float | None
    """The lowest that reached the target on one half of the runs; None if none did."""
    chosen_on: int
    held_out: LoopScore | None
    """The other half, with a loop verdict below that confidence counted as no loop."""


def calibrate(pairs: Sequence[Pair]) -> Calibration | None:
    rated = [pair for pair in pairs if pair.row.confidence is not None]
    if not rated:
        return None
    stated = np.array([pair.row.confidence for pair in rated])
    right = np.array([pair.agrees_on_loop for pair in rated], dtype=float)
    places = np.searchsorted(np.arange(1, _BINS) / _BINS, stated)
    bins = [
        Bin(
            low=place / _BINS,
            high=(place + 1) / _BINS,
            n=int((places == place).sum()),
            confidence=float(stated[places == place].mean()),
            accuracy=float(right[places == place].mean()),
        )
        for place in sorted(set(places.tolist()))
    ]
    return Calibration(
        n=len(rated),
        confidence=float(stated.mean()),
        accuracy=float(right.mean()),
        ece=sum(each.n * abs(each.confidence - each.accuracy) for each in bins) / len(rated),
        brier=float(((stated - right) ** 2).mean()),
        bins=bins,
    )


def choose_threshold(pairs: Sequence[Pair], target_precision: float) -> Threshold | None:
    """None when there are no loop verdicts with a confidence to cut."""
    if not any(pair.verdict.is_loop and pair.row.confidence is not None for pair in pairs):
        return None
    choosing, held_out = _halves(pairs)
    cut = _lowest_cut(choosing, target_precision)
    if cut is None:
        return Threshold(target_precision, None, len(choosing), None)
    score = score_loops((pair.labelled.answer.is_loop, _alarm(pair) >= cut) for pair in held_out)
    return Threshold(target_precision, cut, len(choosing), score)


def _halves(pairs: Sequence[Pair]) -> tuple[list[Pair], list[Pair]]:
    """Random but always the same, with the labelled loops shared evenly."""
    shuffled = [pairs[index] for index in np.random.default_rng(0).permutation(len(pairs))]
    shuffled.sort(key=lambda pair: pair.labelled.answer.is_loop)
    return shuffled[0::2], shuffled[1::2]


def _alarm(pair: Pair) -> float:
    """The confidence of a loop verdict. Any other is below every threshold."""
    return pair.row.confidence if pair.verdict.is_loop and pair.row.confidence is not None else -1


def _lowest_cut(pairs: list[Pair], target_precision: float) -> float | None:
    alarms = sorted((pair for pair in pairs if _alarm(pair) >= 0), key=_alarm, reverse=True)
    precision_at = {}
    right = 0
    for count, pair in enumerate(alarms, start=1):
        right += pair.agrees_on_loop
        precision_at[_alarm(pair)] = right / count
    return min((cut for cut, got in precision_at.items() if got >= target_precision), default=None)
