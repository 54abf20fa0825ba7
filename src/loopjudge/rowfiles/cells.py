"""A row as the flat cells of CSV and Parquet, and back, with nothing lost.

Lists and objects become JSON text. Text that a cell cannot hold safely becomes a JSON string.
"""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from loopjudge.rowfiles.lines import escape_match, row_values, to_json
from loopjudge.verdict import Row, Waste

_NESTED = ("warnings", "columns", "findings", "episodes")
_WASTE = {f"waste_{name}": name for name in Waste.model_fields}
_FORMULA_START = ("=", "+", "-", "@", "＝", "＋", "－", "＠")
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_BREAK_BEFORE_FORMULA = re.compile(r""";(?=[ "\\]*[=+\-@])""")


def spreadsheet_safe(text: str) -> str:
    """The text, behind an apostrophe if a spreadsheet would take it for a formula."""
    risky = text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_START)
    return f"'{text}" if risky else text


def to_cells(row: Row, carried: Sequence[str] = ()) -> dict[str, Any]:
    """The columns in `carried` get a cell each, for sorting and filtering. Those are copies:
    `from_cells` reads the `columns` cell, which keeps their types."""
    values = row_values(row)
    waste = values.pop("waste")
    cells = {name: _to_cell(value) for name, value in values.items() if name not in _NESTED}
    cells |= {cell: waste[name] for cell, name in _WASTE.items()}
    cells |= {carried_heading(name): _to_cell(values["columns"].get(name)) for name in carried}
    return cells | {name: _json_cell(values[name]) for name in _NESTED}


def carried_heading(name: str) -> str:
    return str(_to_cell(f"columns.{name}"))


def is_flat(record: Mapping[str, Any]) -> bool:
    return "waste_steps" in record


def from_cells(cells: Mapping[str, Any]) -> dict[str, Any]:
    """Values for `Row.model_validate`, which also turns numbers written as text into numbers."""
    given = {name: cell for name, cell in cells.items() if cell not in ("", None)}
    values: dict[str, Any] = {"judge_cost": None, "waste": {}}
    for name, cell in given.items():
        if name in _WASTE:
            values["waste"][_WASTE[name]] = cell
        elif name in _NESTED:
            values[name] = json.loads(str(cell))
        elif name in Row.model_fields or name == "schema":
            values[name] = _from_text(cell) if isinstance(cell, str) else cell
    return values


def _to_cell(value: Any) -> Any:
    if isinstance(value, list | dict) or (isinstance(value, str) and not _is_plain(value)):
        return _json_cell(value)
    return value


def _is_plain(text: str) -> bool:
    return (
        bool(text)
        and text.isprintable()
        and text == text.strip() == spreadsheet_safe(text)
        and not _is_quoted(text)
        and not _BREAK_BEFORE_FORMULA.search(text)
    )


def _is_quoted(text: str) -> bool:
    return text.startswith('"') and text.endswith('"')


def _json_cell(value: Any) -> str:
    return _BREAK_BEFORE_FORMULA.sub(escape_match, to_json(value))


def _from_text(cell: str) -> str:
    return str(json.loads(cell)) if _is_quoted(cell) else cell
