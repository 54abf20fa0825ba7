"""The change between two label files on the same cases."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from loopjudge.agreement.intervals import interval
from loopjudge.errors import UsageError
from loopjudge.report.summary.figures import SUMMARY_SCHEMA, summarise
from loopjudge.report.summary.runs import MEASURES, Run, group_by

Cases = dict[tuple[str | None, ...], list[Run]]


def summarise_change(
    before: Sequence[Run], after: Sequence[Run], pair_on: Sequence[str], by: Sequence[str] = ()
) -> dict[str, Any]:
    """A case is the runs that agree in `pair_on`. Its trials are averaged, so that every case
    weighs the same, and the intervals resample cases."""
    overall = _compare(before, after, pair_on)
    if not overall["pairs"]:
        raise UsageError(
            f"the two files share no value of {', '.join(pair_on)}: "
            "name the column that identifies a case with --pair-on"
        )
    groups = []
    of_before = {id(run) for run in before}
    for key, runs in group_by([*before, *after], by):
        earlier = [run for run in runs if id(run) in of_before]
        later = [run for run in runs if id(run) not in of_before]
        groups.append({"key": key, **_compare(earlier, later, pair_on)})
    return {
        "schema": SUMMARY_SCHEMA,
        "pair_on": list(pair_on),
        **overall,
        "groups": groups,
        "before": summarise(before, by),
        "after": summarise(after, by),
    }


def _compare(before: Sequence[Run], after: Sequence[Run], pair_on: Sequence[str]) -> dict[str, Any]:
    earlier, later = _cases(before, pair_on), _cases(after, pair_on)
    shared = sorted((key for key in earlier if key in later and None not in key), key=str)
    pairs = [(earlier.pop(key), later.pop(key)) for key in shared]
    return {
        "pairs": len(pairs),
        "unmatched": {"before": _ids(earlier), "after": _ids(later)},
        "change": {measure: _change(pairs, measure) for measure in MEASURES},
    }


def _cases(runs: Sequence[Run], pair_on: Sequence[str]) -> Cases:
    cases: Cases = defaultdict(list)
    for run in runs:
        cases[run.key(pair_on)].append(run)
    return cases


def _ids(cases: Cases) -> list[str]:
    return [run.id for runs in cases.values() for run in runs]


def _change(pairs: list[tuple[list[Run], list[Run]]], measure: str) -> dict[str, Any]:
    """Over the cases for which the measure is known on both sides."""
    means = [(_mean(before, measure), _mean(after, measure)) for before, after in pairs]
    known = np.array([pair for pair in means if None not in pair], dtype=float)
    if not known.size:
        return {"pairs": 0, "before": None, "after": None, "difference": None, "interval": None}
    differences = known[:, 1] - known[:, 0]
    return {
        "pairs": len(known),
        "before": float(known[:, 0].mean()),
        "after": float(known[:, 1].mean()),
        "difference": float(differences.mean()),
        "interval": interval(np.mean, differences),
    }


def _mean(trials: list[Run], measure: str) -> float | None:
    values = [value for run in trials if (value := run.measures[measure]) is not None]
    return statistics.fmean(values) if values else None
