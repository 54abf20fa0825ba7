"""What a file's records are: the events of one run, or a table with a run in each row."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from json import JSONDecodeError
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.json_text import parse_json
from loopjudge.files.limits import LimitError, RunBudget
from loopjudge.files.record import Record
from loopjudge.files.tables import wrapped_rows
from loopjudge.readers.columns import MISSING, cell, decoded, trace_column, traces_in
from loopjudge.readers.recognise import LogFormat, Reading, log_format, recognise
from loopjudge.readers.selection import column_list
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


def _reading(value: Any, column: str | None) -> Reading | None:
    if column and (held := cell(value, column)) is not MISSING:
        value = decoded(held)
    if reading := recognise(value):
        return reading
    return next((found for _, found in traces_in(as_dict(value))), None)


def _why_no_trace(value: Any, column: str | None) -> str:
    name = column or trace_column(value)
    held = cell(value, name) if name else MISSING
    if held is MISSING:
        return f"no column holds a trace in a known format (columns: {column_list(as_dict(value))})"
    if held is None or decoded(held) in ("", [], {}):
        return f"no steps: '{name}' is empty"
    if isinstance(held, str) and held.startswith(("[", "{")):
        try:
            parse_json(held)
        except JSONDecodeError as error:
            excel = " (Excel cuts cells at 32,767 characters)" if len(held) == 32767 else ""
            return f"'{name}' holds invalid JSON at character {error.pos + 1}{excel}"
    return f"'{name}' holds no trace in a known format"


def table_row(record: Record, column: str | None, key: str = "") -> Row:
    if record.fault:
        return Row(None, key=key, fault=record.fault)
    try:
        reading = _reading(record.value, column)
        fault = "" if reading else _why_no_trace(record.value, column)
    except LimitError as error:
        reading, fault = None, str(error)
    place = f"{record.place}: " if key and fault else ""
    return Row(reading, as_dict(record.value), key, place + fault)


def _log_row(log: LogFormat, records: Iterable[Record]) -> Row:
    budget, values, warnings = RunBudget(), [], list[str]()
    for record in records:
        budget.spend(record.text)
        if record.cut:
            warnings.append(f"{record.fault}; the run was read up to there")
        elif record.fault:
            raise InputError(record.fault)
        values.append(record.value)
    return Row(lambda: log.read(dicts(values)), warnings=warnings)


def _table(records: Iterator[Record], column: str | None, known: Row, at: int) -> Iterator[Row]:
    head = list(islice(records, 2))
    for number, record in enumerate(chain(head, records), 1):
        key = str(number) if len(head) > 1 else ""
        if number == at and known.reading:
            known.key = key
            yield known
        else:
            yield table_row(record, column, key)


def _nothing_found(head: list[Record], column: str | None) -> InputError:
    if damaged := next((record for record in head if record.fault and record.text != "-"), None):
        return InputError(damaged.fault)
    if not head:
        return NotATraceError("no runs in it")
    first = head[0].value
    if not as_dict(first):
        return NotATraceError("not a trace in a known format")
    why = _why_no_trace(first, column)
    return NotATraceError(f"not a trace in a known format: {why}")


def find_rows(records: Iterator[Record], column: str | None = None) -> Iterator[Row]:
    """The first record that is recognised settles what the file is."""
    head: list[Record] = []
    budget = RunBudget()
    for record in islice(records, _RECORDS_TRIED):
        head.append(record)
        if record.fault:
            continue
        if log := log_format(record.value):
            yield _log_row(log, chain(head, records))
            return
        rows = wrapped_rows(record.value) if len(head) == 1 else None
        row = table_row(record, column)
        if rows and (not row.reading or _reading(rows[0], column)) and not log_format(rows[0]):
            inner = (Record(value, f"row {number}") for number, value in enumerate(rows, 1))
            if (following := next(records, None)) is None:
                yield from find_rows(inner, column)
                return
            records = chain([following], records)
        if row.reading:
            yield from _table(chain(head, records), column, row, len(head))
            return
        budget.spend(record.text)
    if any(_is_broken_run(record.value, column) for record in head):
        yield from _table(chain(head, records), column, Row(None), 0)
    else:
        raise _nothing_found(head, column)


def _is_broken_run(value: Any, column: str | None) -> bool:
    """A label sheet may have a `steps` column too, but with a count in it."""
    name = column or trace_column(value)
    held = cell(value, name) if name else MISSING
    if isinstance(held, str):
        return bool(column) or held.startswith(("[", "{"))
    return held is not MISSING and (bool(column) or held == [] or name in ("messages", "traj"))
