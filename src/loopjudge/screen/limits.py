"""A number of tries, or a time to wait, that the task or a runbook has stated."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from loopjudge.safe_text import excerpt

_NUMBER_WORDS = (
    "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
)
_NUMBERS = {word: value for value, word in enumerate(_NUMBER_WORDS.split(), 2)}
_NUMBERS |= {"dozen": 12, "twenty": 20, "thirty": 30, "fifty": 50, "hundred": 100}
_SPELLED = "|".join(_NUMBERS)
_NUMBER = rf"(?<![\w.])(\d{{1,4}}|{_SPELLED})"
_UNITS = (
    "times|tries|attempts|retries|runs|samples|trials|repetitions|iterations|measurements|readings"
    "|rounds|at most|mal|versuche|fois|essais|veces|intentos|vezes|volte|раз|次|回"
)
_FILLER = rf"(?!(?:{_SPELLED}) )(?:[a-z]{{3,12}} ){{0,2}}?"
_COUNT = re.compile(rf"{_NUMBER}[ -]?{_FILLER}(?:{_UNITS})(?![a-z])")
_ORDER = re.compile(rf"\b(?:do|run|take|perform|collect|draw|roll|fire|measure) {_NUMBER} [a-z]")
_THINGS = re.compile(rf"{_NUMBER} {_FILLER}[a-z]{{3,12}}s\b")
_DURATION = re.compile(rf"{_NUMBER} ?(min|hour|hr)")
_ABOUT_SAMPLING = re.compile(
    r"\b(?:average|median|variance|spread|flaky|how often|count the)"
    r"|(?:failure|success|miss|pass|error) rate"
)
_RETRY_HINTS = ("try", "retr", "tries", "attempt", "give up", "versuch", "essais", "intentos")
_ABOUT_RETRYING = re.compile("|".join([*_RETRY_HINTS, "at most", "up to", "no more than"]))
_HINTS = (*_RETRY_HINTS, "at most", " times", "minutes", "hours")
_ALREADY_HAPPENED = re.compile(
    r"(?:tried|failed|ran|retried|happened|crashed|called|already) [^.]*$"
)
_READ = 3000


class Limit(NamedTuple):
    amount: int
    unit: Literal["retries", "repeats", "seconds"]
    quote: str


def find_limits(text: str, *, in_a_result: bool = False) -> list[Limit]:
    """The largest of each unit that the text states."""
    lowered = text[:_READ].lower()
    if in_a_result and not any(map(lowered.__contains__, _HINTS)):
        return []
    found = [*_counts(lowered, in_a_result), *_durations(lowered)]
    return list({limit.unit: limit for limit in sorted(found)}.values())


def _counts(text: str, in_a_result: bool) -> Iterator[Limit]:
    """Results report many counts of runs and samples, so there only a bound on retries or a plain
    "n times" is taken as an instruction."""
    patterns = [_COUNT] if in_a_result else [_COUNT, _ORDER]
    if not in_a_result and _ABOUT_SAMPLING.search(text):
        patterns.append(_THINGS)
    for match in (match for pattern in patterns for match in pattern.finditer(text)):
        if _ALREADY_HAPPENED.search(text[max(match.start() - 30, 0) : match.start()]):
            continue
        around = _around(match)
        if _ABOUT_RETRYING.search(around):
            yield Limit(_value(match), "retries", around)
        elif not in_a_result or match[0].endswith(" times"):
            yield Limit(_value(match), "repeats", around)


def _durations(text: str) -> Iterator[Limit]:
    for match in _DURATION.finditer(text):
        yield Limit(_value(match) * (60 if match[2] == "min" else 3600), "seconds", _around(match))


def _value(match: re.Match[str]) -> int:
    return _NUMBERS.get(match[1]) or int(match[1])


def _around(match: re.Match[str]) -> str:
    return excerpt(match.string[max(match.start() - 60, 0) : match.end() + 30], 160)
