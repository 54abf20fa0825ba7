"""Finding a row's trace, and its other columns by name."""

from json import JSONDecodeError
from typing import Any

from loopjudge.files.json_text import parse_embedded, parse_json
from loopjudge.readers.recognise import Reading, decoded, recognise
from loopjudge.readers.values import Json, as_dict, python_literal

MISSING: Any = object()
# Where several columns hold a trace, the likeliest to be the whole run comes first.
_TRACE_COLUMNS = (
    *("messages", "traj", "trajectory", "trace", "transcript", "history", "conversation"),
    *("conversations", "steps", "spans", "contents", "chat_history", "events"),
)
_HALVES = {"prompt", "completion", "input", "inputs", "output", "outputs", "chosen", "rejected"}
_NESTED_LEVELS = 2
_EXCEL_CELL = 32767


def _loosely(name: object) -> str:
    return "_".join(str(name).casefold().replace("-", " ").split())


def cell(row: Any, column: str) -> Any:
    """The value, or MISSING. Dots reach into objects. Case and spacing need not match."""
    row = python_literal(parse_embedded(row))
    if not isinstance(row, dict):
        return MISSING
    if column in row:
        return row[column]
    wanted = _loosely(column)
    for name, value in row.items():
        if _loosely(name) == wanted:
            return value
    outer, dot, inner = column.partition(".")
    return cell(cell(row, outer), inner) if dot and inner.count(".") < 20 else MISSING


def column_list(*rows: Any) -> str:
    names = list(dict.fromkeys(str(name)[:40] for row in rows for name in row))
    return ", ".join(names[:20]) + (", ..." if len(names) > 20 else "") or "none"


def trace_column(row: Any, column: str | None) -> str | None:
    """The column that was asked for, else one with a usual name, whatever it holds."""
    if column:
        return None if cell(row, column) is MISSING else column
    named = [name for name in as_dict(row) if _loosely(name) in _TRACE_COLUMNS]
    return min(named, key=lambda name: _TRACE_COLUMNS.index(_loosely(name)), default=None)


def _rank(item: tuple[str, Any]) -> tuple[int, int]:
    name, value = _loosely(item[0]), item[1]
    if name in _TRACE_COLUMNS:
        return _TRACE_COLUMNS.index(name), 0
    is_structured = isinstance(value, list) or (isinstance(value, str) and value.startswith("["))
    return len(_TRACE_COLUMNS) + (not is_structured), -len(value) if isinstance(
        value, list | str
    ) else 0


def _search(row: Json, levels: int) -> Reading | None:
    if "prompt" in row and "completion" in row:  # one conversation, split where the model begins
        prompt, completion = decoded(row["prompt"]), decoded(row["completion"])
        if isinstance(prompt, list) and isinstance(completion, list):
            row = {"messages": prompt + completion} | row
    nested = []
    for _, held in sorted(row.items(), key=_rank):
        value = decoded(held)
        if reading := recognise(value):
            return reading
        if isinstance(value, dict) and levels:
            nested.append(value)
    return next(filter(None, (_search(value, levels - 1) for value in nested)), None)


def find_trace(row: Any, column: str | None) -> Reading | None:
    """In the column that was asked for, else in the row as a whole, else in any column."""
    if column and trace_column(row, column) is None:
        return recognise(row)
    value = decoded(cell(row, column) if column else row)
    return recognise(value) or _search(as_dict(value), _NESTED_LEVELS)


def named_runs(document: Any, column: str | None) -> list[Json] | None:
    """The rows of an object that holds nothing but several runs, each under its name."""
    members = as_dict(document)
    if len(members) < 2 or trace_column(members, column) or not _HALVES.isdisjoint(members):
        return None
    if all(isinstance(value, list) and recognise(value) for value in members.values()):
        return [{"id": name, "messages": value} for name, value in members.items()]
    return None


def has_trace_column(row: Any, column: str | None) -> bool:
    name = trace_column(row, column)
    return name is not None and find_trace(row, name) is not None


def is_broken_run(row: Any, column: str | None) -> bool:
    """Whether a row was meant to hold a trace. A label sheet with a count of `steps` was not."""
    if (name := trace_column(row, column)) is None:
        return False
    held = cell(row, name)
    if column or _loosely(name) in _TRACE_COLUMNS[:3]:
        return bool(column) or not str(held)[:20].isdecimal()
    return held == [] or (isinstance(held, str) and held.startswith(("[", "{")))


def why_no_trace(row: Any, column: str | None) -> str:
    if (name := trace_column(row, column)) is None:
        missing = f"there is no column '{column}'" if column else "no column holds one"
        return f"{missing} (columns: {column_list(as_dict(row))})"
    held = cell(row, name)
    if held is None or decoded(held) in ("", [], {}):
        return f"no steps: '{name}' is empty"
    if isinstance(held, str) and held.startswith(("[", "{")):
        try:
            parse_json(held)
        except JSONDecodeError as error:
            cut = f" (Excel cuts cells at {_EXCEL_CELL:,})" if len(held) == _EXCEL_CELL else ""
            return f"'{name}' holds invalid JSON at character {error.pos + 1}{cut}"
    return f"'{name}' holds nothing that reads as a run"
