"""How far the annotators agree among themselves: Krippendorff's alpha for nominal values."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from loopjudge.agreement.intervals import Interval, percentiles, resample_counts
from loopjudge.agreement.scores import Array, defined, ratio


@dataclass(frozen=True)
class Alpha:
    n: int
    """Runs with two or more labels."""
    alpha: float | None
    interval: Interval | None


def krippendorff_alpha(runs: Iterable[Sequence[Hashable]]) -> Alpha | None:
    """Each item holds the labels that one run was given. None when no run has two."""
    shared = [labels for labels in runs if len(labels) > 1]
    if not shared:
        return None
    classes = sorted({label for labels in shared for label in labels}, key=str)
    # Runs with the same tally of labels are interchangeable, so the tallies are resampled.
    found = Counter(tuple(labels.count(each) for each in classes) for labels in shared)
    tallies = np.array(sorted(found))
    runs_with = np.array([found[tally] for tally in sorted(found)])
    interval = percentiles(_alpha(tallies, resample_counts(runs_with)))
    if interval and interval[0] == interval[1]:
        interval = None  # with no disagreement to resample, the spread is unknown
    return Alpha(len(shared), defined(_alpha(tallies, runs_with)), interval)


def _alpha(tallies: Array, runs_with: Array) -> Array:
    sizes = tallies.sum(-1)
    observed = runs_with @ (_unequal_pairs(tallies) / (sizes - 1))
    pooled = runs_with @ tallies
    return 1 - ratio(observed * (pooled.sum(-1) - 1), _unequal_pairs(pooled))


def _unequal_pairs(tallies: Array) -> Array:
    return np.asarray(tallies.sum(-1) ** 2 - (tallies**2).sum(-1))
