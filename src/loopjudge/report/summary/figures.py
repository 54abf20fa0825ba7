"""The figures of one label file. One that is undefined is None, never 0."""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from loopjudge.report.summary.runs import Run, group_by
from loopjudge.verdict import LABELS

SUMMARY_SCHEMA = 1
SHARES = ("loop", "turn_cap", "cost_cap", "timeout")
_TOP_BLOCKERS = 10
_BLOCKER_EXAMPLES = 3
_WORD = re.compile(r"\S+")
_PARTICULAR = re.compile(r"[\d/\\]")


def summarise(runs: Sequence[Run], by: Sequence[str] = ()) -> dict[str, Any]:
    groups = [{"key": key, **_figures(part)} for key, part in group_by(runs, by)]
    return {"schema": SUMMARY_SCHEMA, **_figures(runs), "groups": groups}


def _figures(runs: Sequence[Run]) -> dict[str, Any]:
    labels = Counter(run.label for run in runs)
    seconds = _known(runs, "seconds")
    loops = [run for run in runs if run.measures["loop"]]
    return {
        "runs": len(runs),
        "errors": labels[None],
        "labels": {label: labels[label] for label in LABELS},
        "shares": {name: _share(_known(runs, name)) for name in SHARES},
        "waste": {
            "steps": _total(_known(runs, "wasted_steps")),
            "tokens": _total(_known(runs, "wasted_tokens")),
            "tokens_estimated": any(run.waste.tokens_basis != "measured" for run in loops),
            "cost": _wasted_cost(runs, loops),
            "cost_estimated": any(run.waste.cost_basis == "estimated" for run in loops),
            "loops_without_cost": sum(run.waste.cost is None for run in loops),
            "share_of_steps": _step_share(runs),
        },
        "seconds": {
            "mean": statistics.fmean(seconds) if seconds else None,
            "median": statistics.median(seconds) if seconds else None,
            "of": len(seconds),
        },
        "judge_cost": _judge_cost(runs),
        "blockers": _blockers(runs),
    }


def _known(runs: Iterable[Run], measure: str) -> list[float]:
    return [value for run in runs if (value := run.measures[measure]) is not None]


def _total(values: list[float]) -> float | None:
    return sum(values) if values else None


def _share(flags: list[float]) -> dict[str, Any]:
    count = int(sum(flags))
    return {"count": count, "of": len(flags), "share": count / len(flags) if flags else None}


def _wasted_cost(runs: Sequence[Run], loops: Sequence[Run]) -> float | None:
    # The zeros of runs that did not loop must not stand in for loops of unknown cost.
    return _total(_known(loops or runs, "wasted_cost"))


def _step_share(runs: Sequence[Run]) -> float | None:
    steps = sum(run.steps for run in runs if run.label)
    return sum(_known(runs, "wasted_steps")) / steps if steps else None


def _judge_cost(runs: Sequence[Run]) -> float | None:
    costs = [run.judge_cost for run in runs]
    return None if None in costs else sum(filter(None, costs))


def _blockers(runs: Sequence[Run]) -> list[dict[str, Any]]:
    """Feedback that differs only in numbers and paths is one blocker, counted once a run."""
    alike: dict[str, list[tuple[str, Run]]] = defaultdict(list)
    for run in runs:
        for shape, text in {_shape(text): text for text in run.blockers}.items():
            alike[shape].append((text, run))
    commonest = sorted(alike.values(), key=len, reverse=True)[:_TOP_BLOCKERS]
    return [
        {
            "feedback": Counter(text for text, _ in met).most_common(1)[0][0],
            "runs": len(met),
            "examples": [run.id for _, run in met[:_BLOCKER_EXAMPLES]],
        }
        for met in commonest
    ]


def _shape(text: str) -> str:
    return " ".join(map(_word_shape, _WORD.findall(text.casefold())))


def _word_shape(word: str) -> str:
    bare = word.strip("()[]:,.")
    is_http_status = len(bare) == 3 and bare.isdecimal() and bare[0] in "45"
    return "#" if _PARTICULAR.search(word) and not is_http_status else word
