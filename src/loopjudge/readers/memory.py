"""Reading runs that are already Python values."""

from pathlib import Path
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.json_text import parse_embedded
from loopjudge.files.record import Record
from loopjudge.readers.rows import find_rows
from loopjudge.readers.runs import runs_of_rows
from loopjudge.readers.selection import Selection, TableOptions
from loopjudge.readers.sources import Source, Unreadable
from loopjudge.trace import Step, Trace


def _as_data(value: Any, levels: int = 6) -> Any:
    """The SDKs' messages and content blocks are pydantic models."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump()
    if levels and isinstance(value, list | tuple):
        return [_as_data(item, levels - 1) for item in value]
    if levels and isinstance(value, dict):
        return {str(key): _as_data(item, levels - 1) for key, item in value.items()}
    return value


def read_value(value: Any) -> list[Trace]:
    """Messages, a document in any format, rows of them, Steps or Traces. Raises InputError."""
    items = list(value) if isinstance(value, list | tuple) else [value]
    if items and all(isinstance(item, Step) for item in items):
        return [Trace(items)]
    if items and all(isinstance(item, Trace) for item in items):
        if empty := next((trace for trace in items if not trace.steps), None):
            raise InputError(f"{empty.id}: no steps")
        return items
    data = _as_data(parse_embedded(value))
    items = data if isinstance(data, list) else [data]
    records = (Record(item, f"item {number}") for number, item in enumerate(items, 1))
    source = Source(Path("messages"), Trace([]).id, named=True)
    traces = []
    for run in runs_of_rows(find_rows(records), source, Selection(TableOptions())):
        if isinstance(run, Unreadable):
            raise InputError(run.error)
        if isinstance(run, Trace):
            traces.append(run)
    return traces
