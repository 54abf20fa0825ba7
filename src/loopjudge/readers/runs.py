"""Reading sources into runs, each with its final id."""

import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from loopjudge.errors import InputError
from loopjudge.files.json_text import encodable
from loopjudge.readers.columns import cell
from loopjudge.readers.opening import rows_of
from loopjudge.readers.rows import NotATraceError, Row
from loopjudge.readers.selection import Selection, TableOptions
from loopjudge.readers.sources import Skipped, Source, Unreadable, find_sources
from loopjudge.readers.values import Json, ending_of
from loopjudge.safe_text import printable
from loopjudge.trace import Trace

Run = Trace | Unreadable | Skipped

_UNNAMED = Trace([]).id
_NO_STEPS = "no steps: the run has no tool call and no agent turn"
_ROWS_CHECKED = 100
_TASK_COLUMNS = ("task", "instruction", "question", "problem_statement", "prompt", "goal", "input")
_ENDING_COLUMNS = ("ending", "exit_status", "termination_reason", "failure_mode")


def _unreadable(
    run_id: str, place: str, cause: object, columns: Json, *, fatal: bool = False
) -> Unreadable:
    return Unreadable(run_id, place, printable(f"{place}: {cause}", one_line=True), fatal, columns)


def _carried(selection: Selection, row: Json, run_id: str) -> Json:
    """For a run that cannot be read, perhaps because of one of these very values."""
    try:
        return selection.carried(row, selection.outcome(row, run_id) or {})
    except InputError:
        return {}


def _complete(trace: Trace, *rows: Json) -> None:
    """What the trace does not say, its row may. A harness knows best when it cut a run off."""
    for row in rows:
        tasks = (row.get(name) for name in _TASK_COLUMNS)
        task = next((task for task in tasks if task and isinstance(task, str)), "")
        trace.task = trace.task or encodable(task).strip()
        if trace.ending in (None, "finished"):
            endings = (ending_of(cell(row, name)) for name in _ENDING_COLUMNS)
            trace.ending = next(filter(None, endings), trace.ending)


def _traces_of(row: Row) -> list[Trace]:
    if row.reading is None:
        raise InputError(row.fault)
    traces = list(row.reading())
    if not any(trace.steps for trace in traces):
        warnings = chain(row.warnings, *(trace.warnings for trace in traces[:1]))
        raise InputError("; ".join([_NO_STEPS, *warnings]))
    return traces


def _selected(trace: Trace, row: Row, row_id: str, selection: Selection) -> Run | None:
    outcome = selection.outcome(row.columns, trace.id, row_id)
    if outcome is None and selection.filter:
        return Skipped(trace.source, f"'{trace.id}' is not in {selection.options.outcomes}")
    if not selection.matches(row.columns, outcome or {}):
        return None
    trace.columns = selection.carried(row.columns, outcome or {})
    if not trace.steps:
        return _unreadable(trace.id, trace.source, _NO_STEPS, trace.columns)
    trace.warnings += row.warnings
    _complete(trace, row.columns, outcome or {})
    return trace


def _runs_of(row: Row, source: Source, selection: Selection) -> Iterator[Run]:
    suffix = f"#{row.key}" if row.key else ""
    place = encodable(f"{source.path}{suffix}")
    own_id = selection.own_id(row.columns) if row.has_id or selection.options.id_columns else ""
    row_id = own_id or encodable(source.name + suffix)
    try:
        if selection.rules_out(row.columns, row_id):
            return
        traces = _traces_of(row)
        for number, trace in enumerate(traces, 1):
            part = f"#{number}" if len(traces) > 1 else ""
            trace.id = row_id + part if own_id or trace.id == _UNNAMED else trace.id
            trace.source = place + part
            if run := _selected(trace, row, row_id, selection):
                yield run
    except InputError as error:
        columns = _carried(selection, row.columns, row_id)
        yield _unreadable(row_id, place, error, columns, fatal=source.named and not row.key)


def _checked(rows: Iterator[Row], source: Source, selection: Selection) -> Iterator[Row]:
    """A misspelled column is an error, not a filter that matches nothing."""
    missing = {
        *selection.options.id_columns,
        *(selection.filter.columns if selection.filter else ()),
    }
    if source.named:  # in a folder, a column to carry may be in other files only
        missing.update(selection.options.carry)
    held: list[Row] = []
    for row in islice(rows, _ROWS_CHECKED if missing else 0):
        held.append(row)
        if not (missing := {name for name in missing if not selection.has(row.columns, name)}):
            break
    if missing and any(row.reading for row in held):
        columns = {name: None for row in held for name in row.columns}
        raise selection.unknown_column(min(missing), source.path, columns)
    return chain(held, rows)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "too large for the memory that this process may use"
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


def runs_of_rows(rows: Iterator[Row], source: Source, selection: Selection) -> Iterator[Run]:
    place, count = encodable(str(source.path)), 0
    try:
        for row in _checked(rows, source, selection):
            count += 1
            yield from _runs_of(row, source, selection)
    except (InputError, OSError, MemoryError) as error:
        run_id = f"{source.name}#{count + 1}" if count else source.name
        if isinstance(error, NotATraceError) and not source.named:
            yield Skipped(place, printable(str(error), one_line=True))
        elif not selection.rules_out({}, run_id):
            columns = _carried(selection, {}, run_id)
            yield _unreadable(
                run_id, place, _cause(error), columns, fatal=source.named and not count
            )


def read_source(source: Source, options: TableOptions | None = None) -> Iterator[Run]:
    """The file's runs that pass the filter. A fault in the file is a value; bad options raise."""
    selection = Selection(options or TableOptions())
    if not source.named and os.path.exists(source.path) and not source.path.is_file():
        yield Skipped(encodable(str(source.path)), "not a regular file")
    else:
        rows = rows_of(source.path, selection.options.trace_column, source.named)
        yield from runs_of_rows(rows, source, selection)


class UniqueIds:
    """Refuses a second run with an id already seen."""

    def __init__(self) -> None:
        self._sources: dict[str, str] = {}

    def check(self, run: Run) -> None:
        if isinstance(run, Skipped):
            return
        if run.id in self._sources:
            raise InputError(
                f"{run.source}: duplicate id '{run.id}', also in {self._sources[run.id]}; "
                "name the columns that tell the runs apart with --id-column"
            )
        self._sources[run.id] = run.source


def read_runs(
    paths: Iterable[str | os.PathLike[str]], options: TableOptions | None = None
) -> Iterator[Run]:
    ids = UniqueIds()
    for source in find_sources(paths):
        for run in read_source(source, options):
            ids.check(run)
            yield run
