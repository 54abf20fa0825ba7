"""Text as words, hashes and n-grams, with the noise of clocks and ids taken out."""

import re
import string
from itertools import compress

from xxhash import xxh3_64_intdigest

BREAK = b"|"
"""The word that stands for a line break or a record's edge."""
SIZE_CAP = 12_000
"""Longer texts are hashed raw, and only a sample of this size is read."""

_LONGEST_CUT = 400
_KEPT = (string.ascii_lowercase + string.digits).encode()
_ASCII_WORDS = bytes(
    byte if byte in _KEPT else 10 if byte in b"\n{}" else 32 for byte in bytes(range(256)).lower()
)
# Scripts written without spaces give one word a character.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_ANY_WORD = re.compile(rf"[{_UNSPACED}\n{{}}]|[^\W_{_UNSPACED}]+")
_EDGES = {"\n": "|", "{": "|", "}": "|"}

_VOLATILE_KEY = (
    "line|pid|port|attempt|try|retry|age|latency|elapsed|duration|took|uptime|score|time|timestamp"
    "|ts|at|seed|nonce|ref|reference|relevance|similarity|distance|rank|waited|eta|after|thread"
    "|tokens"
)
_ID_KEY = "request|req|trace|span|correlation|session|call|event|run|error|incident|ray|chunk|txn"
_ID_KEY += "|agent"
_NOISE = re.compile(
    rf"""
      (?<![a-z0-9])(?:
        (?:{_ID_KEY})[-_ ]?id\W{{1,4}}[\w-]{{1,80}}
      | (?:req|trace|call|msg|toolu)[-_][a-z0-9]{{6,60}}
      | (?:{_VOLATILE_KEY})(?:_?(?:ms|s|secs?|seconds|no|count))?\W{{1,4}}
        (?!\d{{4}}[-/]\d\d[-/]\d\d)\d[\d.,:/]{{0,24}}
      | (?:ms|secs?|seconds)["']?[:=]\ ?\d[\d.]{{0,20}}
      | \d{{4}}[-/]\d\d[-/]\d\d(?:[t\ ]\d\d:\d\d[\d:.,+z-]{{0,20}})?
      | \d\d?:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?(?:\ ?[ap]m)?
      | (?:\d{{1,12}}(?:\.\d{{1,9}})?\ ?
           (?:[mnµu]?s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?)(?![a-z])){{1,3}}
      | [0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}
      | 0x[0-9a-f]{{4,16}}
      | (?:request|req|trace|span)\W{{1,3}}[0-9a-f]{{8,32}}
      | 1\d{{9}}(?:\d{{3}})?(?:\.\d{{1,9}})?(?!\d)
      )
    | (?<=[a-z]):\d{{1,6}}(?::\d{{1,4}})?(?![\d.])
    | ^\ {{0,4}}\d{{1,2}}[.)][ ]
    """,
    re.VERBOSE | re.MULTILINE,
)
has_digit = re.compile(rb"\d").search
_NOT_IN_SKELETON = bytes(set(range(128)) - set(b"ghijklmnopqrstuvwxyz\n"))
_MAY_HOLD_NOISE = re.compile(r"[0-9]|id\W|req|trace|call|msg").search
_DIGITS_AS_ZERO = bytes(48 if 48 <= byte <= 57 else byte for byte in _ASCII_WORDS)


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


def scrub(text: str) -> str:
    """Lower case, without clocks, durations, request ids, scores and line numbers."""
    text = text.lower()
    return _NOISE.sub(" ", text) if _MAY_HOLD_NOISE(text) else text


def split_words(text: str) -> list[bytes]:
    """Lower-case runs of letters and digits, with BREAK between lines."""
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS).replace(b"\n", b" | ").split()
    return [_EDGES.get(word, word).encode() for word in _ANY_WORD.findall(text.lower())]


def plain_words(text: str) -> list[bytes]:
    """The words that hold no digit. Numbers are weighed apart, since most of them are noise."""
    if text.isascii():
        words = text.encode().translate(_DIGITS_AS_ZERO).replace(b"\n", b" | ").split()
        return [word for word in words if 48 not in word]
    return [word for word in split_words(text) if not has_digit(word)]


def trigrams(words: list[bytes]) -> list[bytes]:
    """Each word with its two neighbours. None reaches across a BREAK, so reordered lines or
    records give the same trigrams."""
    padded = [BREAK, *words, BREAK]
    triples = zip(padded, words, padded[2:], strict=False)
    return list(map(b" ".join, compress(triples, map(BREAK.__ne__, words))))


def skeletons(text: bytes) -> list[bytes]:
    """The lines of a lower-case text without punctuation, digits or the letters of hexadecimal,
    so that neither line numbers nor ids tell two lines apart."""
    return text.translate(None, _NOT_IN_SKELETON).split(b"\n")
