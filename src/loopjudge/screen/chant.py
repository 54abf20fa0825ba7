"""One message that degenerates into a repeated fragment."""

import re
from collections import Counter

import numpy as np

from loopjudge.screen.text import sample

_PROBES = 6
_PROBE_SIZE = 16
_FEWEST_REPEATS = 3
_SHORTEST_IN_PROSE = 150
_SHORTEST_ANYWHERE = 1500
"""Code, tables and encoded data repeat for good reasons, but seldom at such length."""
_READ = 60_000
# Not a rule, a margin or an array of numbers.
_SAYS_SOMETHING = re.compile(r"[^\W\d_]|[!?]").search
_SENTENCE_END = re.compile(r"[.!?。\n]")


def find_chant(message: str, *, is_prose: bool) -> tuple[int, str]:
    """How many times in a row one fragment is repeated, and the fragment."""
    message = sample(message, _READ)
    shortest = _SHORTEST_IN_PROSE if is_prose else _SHORTEST_ANYWHERE
    if len(message) < shortest // (1 if message.isascii() else 2):
        return 0, ""
    recurs = False
    for at in range(0, len(message) - _PROBE_SIZE, max(len(message) // _PROBES, 2 * _PROBE_SIZE)):
        piece = message[at : at + _PROBE_SIZE]
        if message.count(piece) < _FEWEST_REPEATS:
            continue
        recurs = True
        # The piece may occur more than once in the fragment.
        again = at
        for _ in range(4):
            if (again := message.find(piece, again + 1)) < 0:
                break
            start, length = _periodic_stretch(message, at, again - at)
            fragment = message[start : start + again - at]
            is_plain = is_prose and _is_plain_prose(fragment, message[:start])
            size = length if fragment.isascii() else 2 * length
            if (
                size >= (_SHORTEST_IN_PROSE if is_plain else _SHORTEST_ANYWHERE)
                and length >= _FEWEST_REPEATS * len(fragment)
                and _SAYS_SOMETHING(fragment)
            ):
                # The last copy may lack the space that follows the others.
                return (length + (len(fragment) > 1)) // len(fragment), fragment
    return _commonest_sentence(message) if is_prose and recurs else (0, "")


def _commonest_sentence(message: str) -> tuple[int, str]:
    """For repetition that is not quite regular: a few sentences make up most of the prose."""
    prose = "\n".join(message.split("```")[::2])
    sentences = Counter(part for part in map(str.strip, _SENTENCE_END.split(prose)) if " " in part)
    repeated = {text: n for text, n in sentences.items() if n > _FEWEST_REPEATS and "|" not in text}
    if 2 * sum(len(text) * n for text, n in repeated.items()) <= max(
        len(prose), 2 * _SHORTEST_IN_PROSE
    ):
        return 0, ""
    return max((n, text) for text, n in repeated.items())


def _periodic_stretch(message: str, at: int, period: int) -> tuple[int, int]:
    """The start and the length of the stretch round `at` that repeats with this period."""
    signs = np.frombuffer(message.encode("utf-32-le", "surrogatepass"), np.uint32)
    breaks = np.flatnonzero(signs[:-period] != signs[period:])
    start = int(breaks[breaks < at].max(initial=-1)) + 1
    return start, int(breaks[breaks >= at].min(initial=len(signs) - period)) + period - start


def _is_plain_prose(fragment: str, before: str) -> bool:
    in_code, in_table = before.count("```") % 2, "|" in fragment or "\t" in fragment
    return not in_code and not in_table and len(set(fragment)) > 1
