"""Precision, recall, F1 and Cohen's kappa, from a confusion matrix.

A matrix has the labels in its rows and the verdicts in its columns. The formulas take a stack of
matrices as well, which is how all the bootstrap's resamples are scored at once.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from loopjudge.agreement.intervals import Interval, percentiles, resample_counts
from loopjudge.verdict import LABELS, Label

Array = NDArray[Any]
Intervals = dict[str, Interval | None]
T = TypeVar("T")

LOOP_FIRST = (True, False)


@dataclass(frozen=True)
class LoopScore:
    """Loop against not loop. A figure that is undefined is None."""

    n: int
    precision: float | None
    recall: float | None
    f1: float | None
    kappa: float | None
    accuracy: float | None
    intervals: Intervals
    tp: int
    fn: int
    fp: int
    tn: int


@dataclass(frozen=True)
class LabelScore:
    """One label against the other five."""

    labelled: int
    judged: int
    precision: float | None
    recall: float | None
    f1: float | None
    intervals: Intervals


@dataclass(frozen=True)
class SixWayScore:
    n: int
    kappa: float | None
    accuracy: float | None
    intervals: Intervals
    labels: dict[Label, LabelScore]
    confusion: dict[Label, dict[Label, int]]
    """By label, then by verdict."""


def score_loops(pairs: Iterable[tuple[bool, bool]]) -> LoopScore:
    """Each pair says whether a run was labelled a loop, and whether it was judged one."""
    matrix = confusion(pairs, LOOP_FIRST)
    draws = resample_counts(matrix)
    (tp, fn), (fp, tn) = matrix.tolist()
    figures = _estimates(loop_figures(matrix), loop_figures(draws), matrix, 0)
    return LoopScore(n=int(matrix.sum()), tp=tp, fn=fn, fp=fp, tn=tn, **figures)


def score_six_ways(pairs: Iterable[tuple[Label, Label]]) -> SixWayScore:
    matrix = confusion(pairs, LABELS)
    draws = resample_counts(matrix)
    return SixWayScore(
        n=int(matrix.sum()),
        labels={
            label: LabelScore(
                labelled=int(matrix[index].sum()),
                judged=int(matrix[:, index].sum()),
                **_estimates(_one_class(matrix, index), _one_class(draws, index), matrix, index),
            )
            for index, label in enumerate(LABELS)
        },
        confusion={
            label: dict(zip(LABELS, row, strict=True))
            for label, row in zip(LABELS, matrix.tolist(), strict=True)
        },
        **_estimates(_all_classes(matrix), _all_classes(draws), matrix, 0),
    )


def confusion(pairs: Iterable[tuple[T, T]], classes: Sequence[T]) -> Array:
    matrix = np.zeros((len(classes), len(classes)), dtype=int)
    for label, verdict in pairs:
        matrix[classes.index(label), classes.index(verdict)] += 1
    return matrix


def loop_figures(matrix: Array) -> dict[str, Array]:
    return _one_class(matrix, 0) | _all_classes(matrix)


def ratio(top: Any, bottom: Any) -> Array:
    """NaN where the bottom is zero."""
    return np.asarray(top / np.where(bottom == 0, np.nan, bottom))


def defined(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)


def _one_class(matrix: Array, index: int) -> dict[str, Array]:
    hits = matrix[..., index, index]
    labelled = matrix[..., index, :].sum(-1)
    judged = matrix[..., :, index].sum(-1)
    return {
        "precision": ratio(hits, judged),
        "recall": ratio(hits, labelled),
        "f1": ratio(2 * hits, labelled + judged),
    }


def _all_classes(matrix: Array) -> dict[str, Array]:
    total = matrix.sum((-2, -1))
    agreed = np.trace(matrix, axis1=-2, axis2=-1)
    # Whole numbers until the last division, so that a kappa exactly at a gate passes it.
    by_chance = (matrix.sum(-1) * matrix.sum(-2)).sum(-1)
    return {
        "kappa": ratio(total * agreed - by_chance, total * total - by_chance),
        "accuracy": ratio(agreed, total),
    }


def _estimates(
    figures: dict[str, Array], resampled: dict[str, Array], matrix: Array, index: int
) -> dict[str, Any]:
    values = {name: defined(figure) for name, figure in figures.items()}
    intervals = {name: percentiles(resampled[name]) for name in figures}
    for name, found in intervals.items():
        if found == (1, 1) or (found == (0, 0) and name != "kappa"):
            intervals[name] = _exact_interval(name, found == (1, 1), matrix, index)
    return values | {"intervals": intervals}


def _exact_interval(figure: str, all_right: bool, matrix: Array, index: int) -> Interval:
    """Resampling two hits out of two never yields a miss, and would claim certainty. There the
    Clopper-Pearson bound takes over, on the share that the figure is a function of."""
    total, labelled, judged = matrix.sum(), matrix[index].sum(), matrix[:, index].sum()
    either = labelled + judged - matrix[index, index]
    trials = {"precision": judged, "recall": labelled, "f1": either}.get(figure, total)
    share = float(0.025 ** (1 / trials))
    bound = share if all_right else 1 - share
    if figure == "f1":
        bound = 2 * bound / (1 + bound)
    elif figure == "kappa":
        by_chance = float(matrix.sum(0) @ matrix.sum(1) / total**2)
        bound = max((bound - by_chance) / (1 - by_chance), -1.0)
    return (bound, 1.0) if all_right else (0.0, bound)
