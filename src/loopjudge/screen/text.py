"""Text as words, hashes and n-grams, with the noise of clocks and request ids taken out."""

import re
import string
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

Hashes = NDArray[np.uint64]

BREAK = b"Z"
"""Stands for a line break. No word is in capitals."""
SIZE_CAP = 6000
"""Longer texts are hashed whole, and only a sample of this size is read."""

_LONGEST_CUT = 400
_KEPT = (string.ascii_lowercase + string.digits).encode()
_AS_WORDS = bytes(
    byte if byte in _KEPT or byte > 127 else 10 if byte in b"\n{}" else 32
    for byte in bytes(range(256)).lower()
)
# Scripts written without spaces give one word a character.
_UNSPACED = re.compile("([\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff])")
_OTHER_PUNCTUATION = re.compile(r"[^\w\x00-\x7f]")
_NOISE = re.compile(
    r"""
    \b(?:
        (?:request|req|trace|span|correlation|call|run|error|incident|ray|process)
        [-_ ]?id\W{1,4}[\w-]{1,80}
      | (?:req|trace|call|toolu)[-_][a-z0-9]{6,60}
      | (?:pg?id|line|attempt|retry|latency|elapsed|duration|took|uptime|age|timestamp|ts)
        (?:_?(?:ms|s|secs?|seconds))?\W{1,4}(?!\d{4}[-/]\d\d[-/]\d\d)\d[\d.,:/]{0,24}
      | (?=\d)(?:
            \d{4}[-/]\d\d[-/]\d\d[t\ ]\d\d[:_]\d\d[\d:_.,+z-]{0,20}
          | \d\d?:\d\d(?::\d\d(?:[.,]\d{1,9})?)?(?:\ ?[ap]m)?
          | (?:\d{1,12}(?:\.\d{1,9})?\ ?
               (?:[mnµu]?s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])){1,3}
          | 0x[0-9a-f]{4,16}
          | 1\d{9}(?:\d{3})?(?:\.\d{1,9})?(?!\d)
        )
    )""",
    re.VERBOSE,
)
_UUID = re.compile(r"-([0-9a-f]{4})-([0-9a-f]{4})-([0-9a-f]{4})-")
_SEPARATOR = re.compile(r"[.,](?<=\d.)(?=\d)")
_MAY_HOLD_NOISE = re.compile(r"[0-9]|id\W|req|trace|call").search
_has_digit = re.compile(rb"\d").search
_BEFORE, _AFTER = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xC2B2AE3D27D4EB4F)
_BREAK_HASH = xxh3_64_intdigest(BREAK)


class Words(NamedTuple):
    """Numbers and ids are weighed apart from other words, since many of them are noise."""

    plain: list[bytes]
    """With BREAK between lines."""
    numbers: list[bytes]


def key_of(data: str | bytes) -> int:
    """A hash small enough to survive any JSON reader."""
    if isinstance(data, str):
        data = data.encode("utf-8", "surrogatepass")
    return xxh3_64_intdigest(data) >> 12


def sample(text: str, size: int = SIZE_CAP) -> str:
    """The text, or its start, middle and end."""
    if len(text) <= size:
        return text
    part, middle = size // 3, len(text) // 2
    start, centre, end = text[:part], text[middle - part // 2 : middle + part // 2], text[-part:]
    return "\n".join([_whole_end(start), _whole_end(_whole_start(centre)), _whole_start(end)])


def _whole_start(piece: str) -> str:
    """A line or a word that was cut in two would look new whenever the cut moves."""
    return piece.partition("\n" if "\n" in piece[:_LONGEST_CUT] else " ")[2] or piece


def _whole_end(piece: str) -> str:
    return piece.rpartition("\n" if "\n" in piece[-_LONGEST_CUT:] else " ")[0] or piece


def scrub(text: str, *, join: bool = True) -> str:
    """Lower case, without clocks, durations and request ids. A UUID or a number is one word."""
    text = text.lower()
    if not _MAY_HOLD_NOISE(text):
        return text
    if not join:
        return _NOISE.sub(" ", text)
    text = _UUID.sub(r"\1\2\3", text) if text.count("-") >= 4 else text
    return _SEPARATOR.sub("", _NOISE.sub(" ", text))


def split_words(text: str) -> list[bytes]:
    """Lower-case runs of letters and digits, with BREAK between lines."""
    if not text.isascii():
        text = " ".join(_UNSPACED.split(_OTHER_PUNCTUATION.sub(" ", text.lower())))
    return text.encode().translate(_AS_WORDS).replace(b"\n", b" Z ").split()


def read_words(text: str) -> Words:
    words = split_words(text)
    others = list(filterfalse(bytes.isalpha, words))
    if text.isascii() or all(map(_has_digit, others)):
        return Words(list(filter(bytes.isalpha, words)), others)
    return Words(list(filterfalse(_has_digit, words)), list(filter(_has_digit, others)))


def hash_all(items: list[bytes]) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, items), np.uint64, len(items))


def ngrams(words: list[bytes]) -> tuple[Hashes, Hashes]:
    """The hashes of each word, alone and with its two neighbours. No trigram reaches across a
    BREAK, so reordered lines or records give the same ones."""
    hashes = hash_all([BREAK, *words, BREAK])
    middle = hashes[1:-1]
    is_word = middle != _BREAK_HASH
    return middle[is_word], (hashes[:-2] * _BEFORE + middle + hashes[2:] * _AFTER)[is_word]
