"""The little that a summary needs of each row in a label file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopjudge.errors import InputError, UsageError
from loopjudge.readers.columns import column_list
from loopjudge.readers.filters import comparable, parse_filter
from loopjudge.readers.values import ending_of, identifier
from loopjudge.rowfiles import read_rows
from loopjudge.rowfiles.lines import to_json
from loopjudge.verdict import Label, Row, Waste

_ENDINGS = ("turn_cap", "cost_cap", "timeout")
MEASURES = ("loop", *_ENDINGS, "wasted_steps", "wasted_tokens", "wasted_cost", "seconds")
_OWN_COLUMNS = ("id", "source", "label", "judge", "run_ending")


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    label: Label | None
    steps: int
    waste: Waste
    judge_cost: float | None
    measures: dict[str, float | None]
    """Each of MEASURES. None where the row does not say."""
    blockers: list[str]
    columns: dict[str, Any]

    def key(self, columns: Sequence[str]) -> tuple[str | None, ...]:
        return tuple(_as_text(self.columns.get(name)) for name in columns)


def read_summary_runs(
    path: Path, needed: Sequence[str], where: str | None, ending_column: str | None
) -> list[Run]:
    """The rows that pass the filter. The columns in `needed` must exist."""
    selection = parse_filter(where) if where else None
    runs = [_run(row, ending_column) for row in read_rows(path)]
    if not runs:
        raise InputError(f"{path}: there are no rows")
    known = {name: None for run in runs for name in run.columns}
    for name in (*needed, *(selection.columns if selection else ()), ending_column):
        if name is not None and name not in known:
            raise UsageError(
                f"{path}: there is no column '{name}' (columns: {column_list(known)}); "
                "`loopjudge label --carry` adds one"
            )
    if not (runs := [run for run in runs if not selection or selection.matches(run.columns.get)]):
        raise InputError(f"{path}: no row passes the filter")
    return runs


def group_by(
    runs: Iterable[Run], columns: Sequence[str]
) -> list[tuple[dict[str, str | None], list[Run]]]:
    groups: dict[tuple[str | None, ...], list[Run]] = defaultdict(list)
    for run in runs if columns else ():
        groups[run.key(columns)].append(run)
    keys = sorted(groups, key=lambda key: [_order(value) for value in key])
    return [(dict(zip(columns, key, strict=True)), groups[key]) for key in keys]


def _run(row: Row, ending_column: str | None) -> Run:
    columns = {name: getattr(row, name) for name in _OWN_COLUMNS} | row.columns
    # The harness knows of limits that the agent's own trace does not show.
    word = _as_text(columns.get(ending_column or "ending"))
    ending = ending_of(word) or row.run_ending or (word and "other")
    measures: dict[str, float | None] = dict.fromkeys(MEASURES)
    measures["seconds"] = row.run_seconds
    if ending:
        measures |= {name: ending == name for name in _ENDINGS}
    if row.label:
        measures |= {
            "loop": row.is_loop,
            "wasted_steps": row.waste.steps,
            "wasted_tokens": row.waste.tokens,
            "wasted_cost": row.waste.cost if row.is_loop or row.run_cost is None else 0.0,
        }
    blockers = [episode.feedback for episode in row.episodes if episode.is_loop]
    return Run(row.id, row.label, row.steps, row.waste, row.judge_cost, measures, blockers, columns)


def _as_text(value: Any) -> str | None:
    """So that 7, 7.0 and "7" are one value, whatever kind of table each came from."""
    if value is None or value == "":
        return None
    return to_json(value) if isinstance(value, bool | list | dict) else identifier(value)


def _order(value: str | None) -> tuple[int, float, str]:
    """Numbers by size, then text, then the missing."""
    if value is None:
        return 2, 0, ""
    number = comparable(value)
    return (0, number, value) if isinstance(number, int | float) else (1, 0, value)
