"""What a file's records are: the events of one run, or a table with a run in each row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.json_text import dump_json
from loopjudge.files.limits import IdleRows, LimitError, RunBudget
from loopjudge.files.record import Record
from loopjudge.files.tables import wrapped_rows
from loopjudge.readers.columns import (
    find_trace,
    has_trace_column,
    is_broken_run,
    named_runs,
    why_no_trace,
)
from loopjudge.readers.formats import inspect_log
from loopjudge.readers.recognise import LogFormat, Reading, log_format
from loopjudge.readers.values import Json, as_dict, dicts

_RECORDS_TRIED = 1000


class NotATraceError(InputError):
    """The file is sound, but holds something else."""


@dataclass
class Row:
    """A run that has been found but not yet read, so that a filter can pass it over cheaply."""

    reading: Reading | None
    columns: Json = field(default_factory=dict)
    key: str = ""
    """Its number in a file of many runs. Empty when it is the file's only one."""
    fault: str = ""
    warnings: list[str] = field(default_factory=list)
    has_id: bool = True
    """False where an `id` column is unique only within the file."""


def holds_run(value: Any, column: str | None) -> bool:
    return not log_format([value]) and find_trace(value, column) is not None


def table_rows(records: Iterator[Record], column: str | None) -> Iterator[Row]:
    head = list(islice(records, 1))
    try:
        head += islice(records, 1)
    except InputError:  # the first row is sound, whatever follows it
        yield _table_row(head[0], column, "1")
        raise
    broken = IdleRows()
    for number, record in enumerate(chain(head, records), 1):
        row = _table_row(record, column, str(number) if len(head) > 1 else "")
        broken.count(row.reading is None)
        yield row


def _table_row(record: Record, column: str | None, key: str) -> Row:
    if record.fault:
        return Row(None, key=key, fault=record.fault)
    row = Row(None, as_dict(record.value), key)
    try:
        row.reading = find_trace(record.value, column)
        row.fault = "" if row.reading else why_no_trace(record.value, column)
    except LimitError as error:
        row.fault = str(error)
    if row.fault and key:
        row.fault = f"{record.place}: {row.fault}"
    if inspect_log.is_document(row.columns):
        row.key = key and inspect_log.sample_key(row.columns)
        row.columns, row.has_id = inspect_log.sample_columns(row.columns), False
    return row


def _log_row(log: LogFormat, records: Iterable[Record]) -> Row:
    budget, values, warnings = RunBudget(), [], list[str]()
    for record in records:
        budget.spend(record.text or dump_json(record.value, depth=-10))
        if record.cut:
            warnings.append(f"{record.fault}; the run was read up to there")
        elif record.fault:
            raise InputError(record.fault)
        values.append(record.value)
    # With more records in view, a more particular format may show.
    best = log_format(values) or log
    return Row(lambda: best.read(dicts(values)), warnings=warnings)


def _nothing_found(head: list[Record], column: str | None) -> InputError:
    if damaged := next((record for record in head if record.fault), None):
        return InputError(damaged.fault)
    if not head:
        return InputError("no runs in it")
    if not as_dict(head[0].value):
        return NotATraceError("not a trace in a known format")
    why = why_no_trace(head[0].value, column)
    return NotATraceError(f"not a trace in a known format: {why}")


def _unwrapped(records: Iterator[Record], column: str | None) -> Iterator[Record]:
    """The rows of a file that is one document such as {"results": [...]}, else its records."""
    if (record := next(records, None)) is None:
        return records
    rows = wrapped_rows(record.value) or named_runs(record.value, column)
    if not rows or not (holds_run(rows[0], column) or not find_trace(record.value, column)):
        return chain([record], records)
    if (following := next(records, None)) is not None:
        return chain([record, following], records)
    return (Record(value, f"row {number}") for number, value in enumerate(rows, 1))


def find_rows(records: Iterator[Record], column: str | None = None) -> Iterator[Row]:
    """The first record that is recognised settles what the file is."""
    head: list[Record] = []
    budget, records = RunBudget(), _unwrapped(records, column)
    for record in islice(records, _RECORDS_TRIED):
        head.append(record)
        if record.fault:
            continue
        log = log_format([record.value])
        # A table's other columns may happen to be named like the fields of an event.
        if log and not has_trace_column(record.value, column):
            yield _log_row(log, chain(head, records))
            return
        if find_trace(record.value, column):
            break
        budget.spend(record.text)
    else:
        if not any(is_broken_run(record.value, column) for record in head):
            raise _nothing_found(head, column)
    yield from table_rows(chain(head, records), column)
