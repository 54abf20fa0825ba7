"""Times, however a log spells them."""

import re
import warnings
from datetime import UTC, datetime
from typing import Any

from loopjudge.readers.values import first, number

_TIME_KEYS = ("timestamp", "created_at", "createdAt", "time", "created", "ts")
_DAY_OR_MONTH_FIRST = re.compile(r"(\d\d?)[/-](\d\d?)[/-]\d{2}")
_LAST_SECOND = 253402300799  # of the year 9999


def _parse_date(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        from dateutil import parser
    if len(text) > 64 or ":" not in text:
        return None
    # 03/04 could be either month, and a wrong guess would turn midnight into a month's wait.
    date = _DAY_OR_MONTH_FIRST.match(text)
    if date and date[1] != date[2] and max(int(date[1]), int(date[2])) <= 12:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            dotted = "." in text[:3]
            moment: datetime = parser.parse(text, default=datetime(1970, 1, 1), dayfirst=dotted)
            return moment
    except (ValueError, ArithmeticError):
        return None


def seconds(value: Any) -> float | None:
    """Seconds since the epoch, from a date or a count of s, ms, µs or ns. No zone means UTC."""
    if (count := number(value)) is not None:
        for scale in (1, 1e3, 1e6, 1e9):
            if 0 <= count < 1e11 * scale:
                return round(count / scale, 6)
        return None
    moment = _parse_date(value.strip()) if isinstance(value, str) and value else value
    if not isinstance(moment, datetime):
        return None
    try:
        found = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
    return found if 0 <= found <= _LAST_SECOND else None


def stamp_of(record: Any) -> Any:
    return first(record, *_TIME_KEYS)
