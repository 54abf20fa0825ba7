"""Whether one judge is better than another on the same runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from loopjudge.agreement.intervals import percentiles, resample_counts
from loopjudge.agreement.scores import Array, Intervals, defined, loop_figures


@dataclass(frozen=True)
class Difference:
    """`judge` minus `against`, on loop or not."""

    judge: str
    against: str
    f1: float | None
    kappa: float | None
    intervals: Intervals
    better: int
    """Runs that only `judge` got right."""
    worse: int
    """Runs that only `against` got right."""
    p_value: float
    """McNemar's exact test, two-sided."""


def paired_difference(judge: str, against: str, runs: Sequence[Sequence[bool]]) -> Difference:
    """Each run says whether it is a loop by its label, by `judge` and by `against`."""
    from scipy.special import bdtr

    counts = np.zeros((2, 2, 2), dtype=int)
    for run in runs:
        counts[tuple(0 if is_loop else 1 for is_loop in run)] += 1
    better = sum(label == one != other for label, one, other in runs)
    worse = sum(label == other != one for label, one, other in runs)
    gains = _gains(counts)
    resampled = _gains(resample_counts(counts))
    return Difference(
        judge=judge,
        against=against,
        f1=defined(gains["f1"]),
        kappa=defined(gains["kappa"]),
        intervals={name: percentiles(values) for name, values in resampled.items()},
        better=better,
        worse=worse,
        p_value=min(1.0, 2 * float(bdtr(min(better, worse), better + worse, 0.5))),
    )


def _gains(counts: Array) -> dict[str, Array]:
    one, other = loop_figures(counts.sum(-1)), loop_figures(counts.sum(-2))
    return {name: one[name] - other[name] for name in ("f1", "kappa")}
