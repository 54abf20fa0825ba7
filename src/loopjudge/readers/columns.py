"""Finding a row's trace, and its other columns by name."""

import ast
import warnings
from collections.abc import Iterator
from typing import Any

from loopjudge.files.json_text import parse_embedded
from loopjudge.readers.recognise import Reading, recognise
from loopjudge.readers.values import Json

MISSING: Any = object()
# Where several columns hold a trace, the likeliest to be the whole run comes first.
TRACE_COLUMNS = (
    *("messages", "traj", "trajectory", "trace", "transcript", "history", "conversation"),
    *("conversations", "events", "steps", "spans", "contents", "chat_history"),
)
_NESTED_LEVELS = 2
_MAX_LITERAL = 1 << 21


def _loosely(name: object) -> str:
    return "_".join(str(name).casefold().replace("-", " ").split())


def cell(row: Any, column: str) -> Any:
    """The value, or MISSING. Dots reach into objects. Case and spacing need not match."""
    row = parse_embedded(row)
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


def decoded(value: Any) -> Any:
    """A cell that holds JSON, or a list as Python prints it, which is what pandas writes to CSV."""
    value = parse_embedded(value)
    if isinstance(value, str) and value.startswith(("[{'", "{'")) and len(value) < _MAX_LITERAL:
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(value)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            pass
    return value


def _rank(item: tuple[str, Any]) -> tuple[int, int]:
    name, value = _loosely(item[0]), item[1]
    rank = TRACE_COLUMNS.index(name) if name in TRACE_COLUMNS else len(TRACE_COLUMNS)
    return rank, -len(value) if isinstance(value, list | str) else 0


def traces_in(row: Json, levels: int = _NESTED_LEVELS) -> Iterator[tuple[str, Reading]]:
    """The columns that hold a trace, likeliest first."""
    nested = []
    for name, value in sorted(row.items(), key=_rank):
        value = decoded(value)
        if reading := recognise(value):
            yield str(name), reading
        elif isinstance(value, dict) and levels:
            nested.append((name, value))
    for name, value in nested:
        for inner, reading in traces_in(value, levels - 1):
            yield f"{name}.{inner}", reading


def trace_column(row: Any) -> str | None:
    """A column that is named as traces usually are, whatever it holds."""
    names = row if isinstance(row, dict) else ()
    return next((name for name in names if _loosely(name) in TRACE_COLUMNS), None)
