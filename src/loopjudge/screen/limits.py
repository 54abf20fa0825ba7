"""A number of tries that the task, a runbook or the agent itself has stated."""

import re
from typing import NamedTuple

from loopjudge.safe_text import excerpt

_NUMBER_WORDS = "five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_NUMBERS = {word: value for value, word in enumerate(_NUMBER_WORDS.split(), 5)}
_NUMBERS |= {"dozen": 12, "twenty": 20, "thirty": 30, "fifty": 50, "hundred": 100}
_UNITS = (
    "times|tries|attempts|retries|runs|samples|trials|repetitions|iterations|measurements|readings"
    "|rounds|mal|versuche|fois|essais|veces|intentos|vezes|volte|раз|次|回"
)
_NUMBER = rf"(\d{{1,4}}|{'|'.join(_NUMBERS)})"
_COUNT = re.compile(
    rf"(?<![\w.]){_NUMBER}[ -]?(?!(?:{'|'.join(_NUMBERS)}) )"
    rf"(?:[a-z]{{3,12}} ){{0,2}}?(?:{_UNITS})(?![a-z])"
)
_ORDER = re.compile(rf"\b(?:do|run|take|perform|collect|draw|roll|fire|measure) {_NUMBER} [a-z]")
_RETRY_HINTS = ("try", "retr", "tries", "attempt", "give up", "versuch", "essais", "intentos")

_ABOUT_RETRYING = re.compile("|".join([*_RETRY_HINTS, "at most", "up to"]))
_ALREADY_HAPPENED = re.compile(
    r"(?:tried|failed|ran|retried|happened|crashed|called|already) [^.]*$"
)


class Limit(NamedTuple):
    times: int

    quote: str
    for_retries: bool
    """It bounds retries of a failure. Otherwise it asks for that many repeats."""


def find_limit(text: str, *, in_a_result: bool = False) -> Limit | None:
    """The largest count of repeats that the text states. Results report many counts of runs and
    samples, so there only a bound on retries or a plain "n times" is taken as an instruction."""
    lowered = text[:3000].lower()
    if in_a_result and not (" times" in lowered or any(map(lowered.__contains__, _RETRY_HINTS))):
        return None
    limits = []
    for match in (*_COUNT.finditer(lowered), *_ORDER.finditer(lowered)):
        start = max(match.start() - 60, 0)
        if _ALREADY_HAPPENED.search(lowered[max(match.start() - 30, 0) : match.start()]):
            continue
        around = lowered[start : match.end() + 30]
        count = _NUMBERS.get(match[1]) or int(match[1])
        quote = excerpt(text[start : match.end() + 30], 120)
        for_retries = bool(_ABOUT_RETRYING.search(around))
        if for_retries or not in_a_result or match[0].endswith(" times"):
            limits.append(Limit(count, quote, for_retries))
    return max(limits, default=None)
