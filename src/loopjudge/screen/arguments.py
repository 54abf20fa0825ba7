"""How a call's arguments differ from those of the tool's previous call."""

import re
from itertools import pairwise

ARGUMENTS_COMPARED = 500

_ITEM = re.compile(r"[^\s\"'`,;()\[\]{}<>|=?&]{1,200}")
_NUMBER = re.compile(r"\d{1,12}(?:\.\d{1,9})?")
_SHRUNK = 0.8


def changed_items(previous: str, current: str) -> list[str]:
    """What the current arguments name that the previous ones did not."""
    known = set(_ITEM.findall(previous))
    return [item for item in _ITEM.findall(current[:ARGUMENTS_COMPARED]) if item not in known]


def narrows(previous: str, current: str) -> bool:
    """Whether only numbers differ, and a size or a range has clearly shrunk, as in a bisection."""
    current = current[:ARGUMENTS_COMPARED]
    if _NUMBER.sub("0", previous) != _NUMBER.sub("0", current):
        return False
    before, after = (_sizes(text) for text in (previous, current))
    return any(new <= _SHRUNK * old > 0 for old, new in zip(before, after, strict=True))


def _sizes(text: str) -> list[float]:
    numbers = [float(number) for number in _NUMBER.findall(text)]
    return numbers + [abs(b - a) for a, b in pairwise(numbers)]
