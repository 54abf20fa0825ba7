"""One message that says the same thing over and over."""

from collections import Counter
from itertools import pairwise

from loopjudge.screen.words import BREAK, sample, split_words

_FEWEST_WORDS = 30
_FEWEST_REPEATS = 4
_LONGEST_CHUNK = 200
_PROBES = 8


def find_chant(message: str) -> tuple[int, str]:
    """How many times in a row one chunk of prose is repeated, and the chunk."""
    message = sample(message)
    if not _has_repeats(message):
        return 0, ""
    words = [word for word in split_words(_prose(message)) if word != BREAK]
    if len(words) < _FEWEST_WORDS or len(set(words)) > 0.6 * len(words):
        return 0, ""
    grams = list(zip(words, words[1:], words[2:], strict=False))
    commonest, count = Counter(grams).most_common(1)[0]
    if count < _FEWEST_REPEATS:
        return 0, ""
    starts = [at for at, gram in enumerate(grams) if gram == commonest]
    # The trigram may occur more than once in the chunk.
    gaps = Counter(b - a for hop in (1, 2, 3) for a, b in pairwise(starts[::hop]))
    periods = [gap for gap, _ in gaps.most_common(3) if gap <= _LONGEST_CHUNK]
    return max((_longest_run(words, period) for period in periods), default=(0, ""))


def _has_repeats(message: str) -> bool:
    """A quick test that nearly all prose fails: a piece of it recurs, with the same between."""
    size = 24 if message.isascii() else 8
    if len(message) < _FEWEST_REPEATS * size:
        return False

    starts = range(0, len(message) - size, max(len(message) // _PROBES, 2 * size))
    for at in starts:
        piece = message[at : at + size]
        if message.count(piece) >= _FEWEST_REPEATS:
            between = message.split(piece)[1:-1]
            if 2 * len(set(between)) <= len(between) + 1:
                return True
    return False


def _longest_run(words: list[bytes], period: int) -> tuple[int, str]:
    longest = length = end = 0
    for at in range(period, len(words)):
        length = length + 1 if words[at] == words[at - period] else 0
        if length > longest:
            longest, end = length, at + 1
    chunk = words[end - longest : end - longest + period]
    if longest + period < _FEWEST_WORDS or all(word.isdigit() for word in chunk):
        return 0, ""
    return longest // period + 1, b" ".join(chunk).decode()


def _prose(message: str) -> str:
    """Without code blocks and table rows, which repeat for good reasons."""
    lines = "\n".join(message.split("```")[::2]).split("\n")
    return "\n".join(line for line in lines if line.count("|") < 2 and line.count("\t") < 2)
