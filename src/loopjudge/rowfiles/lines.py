"""A row as JSON."""

import json
import math
import re
from typing import Any

from loopjudge.verdict import Row

_FIRST = ("schema", "id", "source", "steps", "label", "confidence", "reason", "error", "judge")
_LAST = ("columns", "findings", "episodes")

# JSON allows these unescaped, but they act on terminals, split lines or cannot be encoded.
_RISKY = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def row_line(row: Row) -> str:
    """The row's line in JSONL output, with its newline."""
    return to_json(row_values(row)) + "\n"


def row_values(row: Row) -> dict[str, Any]:
    """The row as JSON values, with the short fields that people look for first."""
    values = row.model_dump(exclude={"columns"}) | {"columns": _as_json_value(row.columns)}
    middle = [name for name in values if name not in _FIRST + _LAST]
    return {name: values[name] for name in (*_FIRST, *middle, *_LAST)}


def to_json(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isascii() and "\x7f" not in text else _RISKY.sub(escape_match, text)


def escape_match(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def _as_json_value(value: Any) -> Any:
    """Carried cells may be dates, decimals or NaN, which JSON does not have."""
    if isinstance(value, dict):
        return {str(key): _as_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json_value(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
