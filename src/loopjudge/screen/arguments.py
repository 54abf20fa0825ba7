"""How a call's arguments differ from those of the tool's previous call."""

import re
from itertools import pairwise

ARGUMENTS_COMPARED = 500

_ITEM = re.compile(r"[^\s\"'`,;()\[\]{}<>|=?&]{1,200}")
_NUMBER = re.compile(r"\d{1,12}(?:\.\d{1,9})?")
_BOUND = re.compile(r"(?:limit|batch(?:[-_ ]size)?)[ =]([1-9]\d{1,9})", re.IGNORECASE)
_USED_UP = re.compile(r"affected|delete|removed|purged|processed|migrated|archived", re.IGNORECASE)
_MOST_ITEMS = 4
_SHRUNK = 0.8


def changed_items(previous: str, current: str) -> list[str]:
    """What the current arguments name that the previous ones did not."""
    known = set(_ITEM.findall(previous))
    return [item for item in _ITEM.findall(current[:ARGUMENTS_COMPARED]) if item not in known]


def is_next_in_list(previous: str, current: str, sources: list[str]) -> bool:
    """Whether one of the sources names both what the call moved on from and what it moved on to."""
    taken = _names(changed_items(previous, current))
    left = _names(changed_items(current, previous[:ARGUMENTS_COMPARED]))
    if not 0 < len(taken) <= _MOST_ITEMS or max(map(len, taken)) < 3:
        return False
    return any(
        all(_holds(text, name) for name in taken)
        and (not left or len(left) > _MOST_ITEMS or any(_holds(text, name) for name in left))
        for text in sources
    )


def _names(items: list[str]) -> list[str]:
    """Without folders, and without the numbers that go with named items."""
    names = [item.rstrip("/").rpartition("/")[2] for item in items]
    return [name for name in names if not name.isdigit()] or names


def _holds(text: str, name: str) -> bool:
    """As a whole word, judged by its first occurrences."""
    at = -1
    for _ in range(_MOST_ITEMS):
        if (at := text.find(name, at + 1)) < 0:
            return False
        neighbours = text[at - 1 : at] + text[at + len(name) : at + len(name) + 1]
        if not any(sign.isascii() and sign.isalnum() for sign in neighbours):
            return True
    return False


def takes_a_batch(arguments: str, result: str) -> bool:
    """Whether the call asks for a bounded batch, and the result says that a full one was used up.
    The same call then works on other rows each time."""
    bound = _BOUND.search(arguments[:ARGUMENTS_COMPARED]) if len(result) < 200 else None
    return bound is not None and bound[1] in result and bool(_USED_UP.search(result))


def differ_in_numbers(previous: str, current: str) -> bool:
    return _NUMBER.sub("0", previous) == _NUMBER.sub("0", current[:ARGUMENTS_COMPARED])


def narrows(previous: str, current: str) -> bool:
    """Whether only numbers differ, and a size or a range has clearly shrunk, as in a bisection."""
    if not differ_in_numbers(previous, current):
        return False
    before, after = _sizes(previous), _sizes(current[:ARGUMENTS_COMPARED])
    return any(new <= _SHRUNK * old > 0 for old, new in zip(before, after, strict=True))


def _sizes(text: str) -> list[float]:
    numbers = [float(number) for number in _NUMBER.findall(text)]
    return numbers + [abs(b - a) for a, b in pairwise(numbers)]
