"""JSON as real logs hold it, with NaN, huge integers and lone surrogates."""

import json
import math
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any

import orjson

from loopjudge.files.limits import MAX_JSON_VALUES, MAX_NESTING, check_json_size, too_deep

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_INTEGERS = range(-(2**63), 2**64)


def _integer(digits: str) -> int | str:
    return int(digits) if len(digits) < 30 else digits


DECODER = json.JSONDecoder(strict=False, parse_int=_integer)


def parse_json(text: str) -> Any:
    """Raises JSONDecodeError for what is not JSON, and LimitError."""
    if len(text) > MAX_JSON_VALUES:
        check_json_size(text)
    # orjson is the faster, but rounds integers beyond 64 bits and reserves many times the input.
    elif b"0" * 19 not in (data := text.encode(errors="surrogatepass")).translate(_DIGITS_TO_ZERO):
        try:
            return orjson.loads(data)
        except orjson.JSONDecodeError:
            pass
    try:
        return DECODER.decode(text)
    except RecursionError:
        raise too_deep() from None


def parse_embedded(value: Any) -> Any:
    """The object or list that a string holds as JSON. Anything else is returned as it is."""
    if isinstance(value, str) and value[:100].lstrip().startswith(("{", "[")):
        try:
            return parse_json(value)
        except json.JSONDecodeError:
            pass
    return value


def parse_lines(value: Any) -> Any:
    """The records that a string holds as JSON lines. Anything else is returned as it is."""
    if isinstance(value, str) and value.startswith("{") and "}\n" in value.replace("\r", ""):
        check_json_size(value)
        try:
            return [parse_json(line) for line in value.split("\n") if line.strip()]
        except json.JSONDecodeError:
            pass
    return value


def encodable(text: str) -> str:
    """The text without lone surrogates, which cannot be written as UTF-8."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def plain(value: Any, depth: int = 0) -> Any:
    """A copy that any JSON library can write. NaN becomes null; a huge integer, its digits."""
    if isinstance(value, str):
        return encodable(value)
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, int):
        return int(value) if int(value) in _INTEGERS else format(Decimal(value), "f")
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if depth >= MAX_NESTING:
        raise too_deep()
    if isinstance(value, Mapping):
        return {encodable(str(key)): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.isoformat() if isinstance(value, date | time) else encodable(str(value))


def dump_json(value: Any, depth: int = 0) -> str:
    return orjson.dumps(plain(value, depth)).decode()
