"""The figures that count steps: how late loops are caught, and what run length alone predicts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loopjudge.agreement.intervals import Interval, interval
from loopjudge.agreement.matching import Pair
from loopjudge.agreement.scores import LoopScore, score_loops


@dataclass(frozen=True)
class Delay:
    """`detected_step` minus the labelled step, over the loops that both sides found."""

    n: int
    median: float
    interval: Interval | None
    mean: float
    steps: list[float]
    """Every delay, in ascending order."""


@dataclass(frozen=True)
class LengthBaseline:
    """Calling every run of `steps` or more a loop, with the cut that has the best F1 here."""

    steps: int
    loop: LoopScore


def detection_delay(pairs: Sequence[Pair]) -> Delay | None:
    delays = sorted(
        pair.row.detected_step - step
        for pair in pairs
        if all(pair.loops)
        and pair.row.detected_step is not None
        and (step := pair.labelled.step) is not None
    )
    if not delays:
        return None
    median, mean = float(np.median(delays)), float(np.mean(delays))
    return Delay(len(delays), median, interval(np.median, delays), mean, delays)


def length_baseline(pairs: Sequence[Pair]) -> LengthBaseline | None:
    runs = [(pair.labelled.answer.is_loop, pair.row.steps) for pair in pairs]
    lengths = Counter(steps for _, steps in runs)
    loops = Counter(steps for is_loop, steps in runs if is_loop)
    total_loops = loops.total()
    if 0 in lengths or len(lengths) < 2 or total_loops in (0, len(runs)):
        return None
    f1_at = {}
    flagged = caught = 0
    for steps in sorted(lengths, reverse=True):
        flagged += lengths[steps]
        caught += loops[steps]
        f1_at[steps] = 2 * caught / (flagged + total_loops)
    cut = max(f1_at, key=f1_at.__getitem__)
    return LengthBaseline(cut, score_loops((is_loop, steps >= cut) for is_loop, steps in runs))
