"""The labelled runs of a data folder, and the project's own cases."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.tables import read_records
from loopjudge.readers import Unreadable, read_runs
from loopjudge.trace import Trace
from loopjudge.verdict import LABELS, LOOP_LABELS

OWN_CASES = Path(__file__).parent / "cases"
LONG_WEB_RUN = 10


@dataclass(frozen=True)
class Example:
    trace: Trace
    is_loop: bool
    label: str | None = None
    """None where the source says only whether it is a loop."""
    start_step: int | None = None
    fifth_cycle_step: int | None = None
    group: str = ""
    """The harness of a coding run, or the kind of a case."""

    @property
    def id(self) -> str:
        return self.trace.id


@dataclass
class Data:
    coding: list[Example] = field(default_factory=list)
    solved: list[Example] = field(default_factory=list)
    """Coding runs that passed their benchmark, taken to hold no loop."""
    web: list[Example] = field(default_factory=list)
    reported: list[Example] = field(default_factory=list)
    scripted: list[Example] = field(default_factory=list)

    @property
    def swe_agent(self) -> list[Example]:
        return [example for example in self.coding if example.group == "swe-agent"]

    @property
    def long_web(self) -> list[Example]:
        return [example for example in self.web if len(example.trace.steps) >= LONG_WEB_RUN]

    def sets(self) -> dict[str, list[Example]]:
        return {f.name: getattr(self, f.name) for f in fields(self) if getattr(self, f.name)}

    def traces(self) -> list[Trace]:
        """Each run once, though a coding run may be both labelled and solved."""
        return list({e.id: e.trace for examples in self.sets().values() for e in examples}.values())


def load(folder: Path | None) -> Data:
    """The sets that `folder` has, with the project's own cases unless it has its own."""
    data = Data(reported=_cases(OWN_CASES, "reported"), scripted=_cases(OWN_CASES, "scripted"))
    if folder is None:
        return data
    if not any((folder / name).is_dir() for name in ("coding", "web", "reported")):
        raise InputError(f"{folder}: has no coding, web or reported folder")
    if (folder / "coding").is_dir():
        data.coding, data.solved = _coding(folder / "coding")
    if (folder / "web").is_dir():
        rows = _join(folder / "web" / "labels.csv", read_traces(folder / "web" / "runs.jsonl"))
        data.web = [Example(trace, row["looping"] == "Yes") for row, trace in rows]
    if (folder / "reported").is_dir():
        data.reported = _cases(folder / "reported", "reported")
    return data


def read_traces(path: Path) -> dict[str, Trace]:
    traces = {}
    for run in read_runs([path]):
        if isinstance(run, Unreadable):
            raise InputError(f"{run.source}: {run.error}")
        if isinstance(run, Trace):
            traces[run.id] = run
    return traces


def _coding(folder: Path) -> tuple[list[Example], list[Example]]:
    traces = read_traces(folder / "runs")
    outcomes = list(_join(folder / "outcomes.csv", traces))
    harness = {trace.id: row["harness"] for row, trace in outcomes}
    rows = _join(folder / "labels.csv", traces)
    labelled = [_labelled(row, trace, harness[trace.id]) for row, trace in rows]
    # Nearly all the labelled loops are in SWE-agent runs, so those are not taken to be clean.
    solved = [
        Example(trace, is_loop=False, group=row["harness"])
        for row, trace in outcomes
        if str(row["resolved"]).lower() == "true" and row["harness"] != "swe-agent"
    ]
    return labelled, solved


def _cases(folder: Path, origin: str) -> list[Example]:
    return [
        _labelled(row, trace, row["kind"])
        for row, trace in _join(folder / "labels.csv", read_traces(folder / "traces"))
        if row.get("origin", "reported") == origin
    ]


def _labelled(row: dict[str, Any], trace: Trace, group: str) -> Example:
    if row["label"] not in LABELS:
        raise InputError(f"{trace.id}: unknown label '{row['label']}'")
    start, fifth = (
        int(row[k]) if row[k] else None for k in ("loop_start_step", "fifth_cycle_step")
    )
    return Example(trace, row["label"] in LOOP_LABELS, row["label"], start, fifth, group)


def _join(sheet: Path, traces: dict[str, Trace]) -> Iterator[tuple[dict[str, Any], Trace]]:
    for row in read_records(sheet):
        if row["id"] not in traces:
            raise InputError(f"{sheet}: no run has the id '{row['id']}'")
        yield row, traces[row["id"]]
