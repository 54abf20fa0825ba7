"""Seeded 95% percentile bootstrap intervals."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000

Interval = tuple[float, float]


def interval(statistic: Callable[..., Any], *samples: ArrayLike, seed: int = 0) -> Interval | None:
    """The interval of `statistic(*samples)`, resampling the same rows of every sample.

    The statistic gets numpy arrays, and returns None or NaN where it is undefined. There is no
    interval for an undefined statistic, or for fewer than two rows.
    """
    arrays = [np.asarray(sample) for sample in samples]
    sizes = {len(array) for array in arrays}
    if len(sizes) != 1:
        raise ValueError("paired samples must be of one length")
    size = sizes.pop()
    if size < 2:
        return None
    random = np.random.default_rng(seed)
    draws = (random.integers(size, size=size) for _ in range(RESAMPLES))
    with np.errstate(divide="ignore", invalid="ignore"):
        if not np.isfinite(np.array(statistic(*arrays), dtype=float)):
            return None
        return percentiles([statistic(*(array[rows] for array in arrays)) for rows in draws])


def resample_counts(counts: NDArray[Any], seed: int = 0) -> NDArray[np.float64]:
    """Resamples of a table of counts, along a new first axis.

    This is the same as resampling the rows that were counted, in a time that does not grow with
    their number. A single row says nothing about spread, so its resamples are empty.
    """
    draws = np.zeros((RESAMPLES, counts.size))
    if (total := int(counts.sum())) > 1:
        shares = counts.ravel() / total
        draws += np.random.default_rng(seed).multinomial(total, shares, size=RESAMPLES)
    return draws.reshape(RESAMPLES, *counts.shape)


def percentiles(resampled: ArrayLike) -> Interval | None:
    """The middle 95% of the values that are defined, unless most are not."""
    values = np.asarray(resampled, dtype=float)
    defined = values[np.isfinite(values)]
    if defined.size * 2 <= values.size:
        return None
    low, high = np.percentile(defined, [2.5, 97.5])
    return float(low), float(high)
