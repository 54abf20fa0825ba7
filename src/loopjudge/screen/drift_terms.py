"""Lexical similarity: which of the task's terms a step mentions."""

import re
from collections import Counter
from functools import lru_cache
from itertools import chain, pairwise

from loopjudge.safe_text import clip

TASK_CHARS = 4000
TITLE_CHARS = 150
STEM_CHARS = 6
MAX_MENTIONS = 6
IDENTIFIER_WEIGHT = 3

# Thai, Lao, Myanmar, Khmer, kana and Han are written without spaces.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
# \w leaves out the vowel signs of Indic scripts.
_TOKEN = re.compile(f"[{_UNSPACED}]+|(?:[^\\W{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_ASCII_SEPARATORS = bytes(c if c > 127 or _TOKEN.match(chr(c)) else 32 for c in range(256))
_PART = re.compile(r"[A-Z]?[a-z]{3,}")
_FUNCTION_WORDS = """
    about after all also and any are because been before being both but can could did does each
    first for from get had has have here how into its just let like look make may more need needs
    new next none not now one only other our out please same see seems should some such than that
    the them then there these they this those two use used using was were what when where which
    while who why will with would you your
"""
# An agent uses these whatever its task, though a task can also be about them.
_TRADE_WORDS = """
    check class code command def error false file files import issue line lines print python return
    run self set test tests thought true
"""
_TRADE = frozenset(_TRADE_WORDS.split())
_COMMON = _TRADE.union(_FUNCTION_WORDS.split())


@lru_cache(maxsize=256)  # a live audit sees mostly the steps that the last one saw
def terms(text: str) -> frozenset[str]:
    return frozenset(chain.from_iterable(map(_chunk_terms, _chunks(text))))


def trade_words(text: str) -> frozenset[str]:
    """The words with a meaning that `terms` leaves out."""
    return _TRADE.intersection(_TOKEN.findall(text.lower()))


def relevance(requests: tuple[str, ...], texts: list[str]) -> list[float]:
    """For each text, the weight of the task's terms in it. Only their ratios have meaning."""
    weights = _weights(requests)
    wanted = frozenset(weights)
    return [sum(map(weights.__getitem__, terms(text) & wanted)) for text in texts]


@lru_cache(maxsize=8)
def _weights(requests: tuple[str, ...]) -> dict[str, int]:
    """A term weighs more when it is repeated, in the opening words, or an identifier."""
    text = " ".join(f"{request[:TITLE_CHARS]} {clip(request, TASK_CHARS)}" for request in requests)
    mentions = Counter(chain.from_iterable(map(_chunk_terms, _chunks(text))))
    return {
        term: min(count, MAX_MENTIONS) * (IDENTIFIER_WEIGHT if len(term) > STEM_CHARS else 1)
        for term, count in mentions.items()
    }


def _chunks(text: str) -> list[bytes]:
    """Split at ASCII punctuation, several times faster than `_TOKEN` would."""
    return text.encode(errors="replace").translate(_ASCII_SEPARATORS).split()


@lru_cache(maxsize=8192)
def _chunk_terms(chunk: bytes) -> tuple[str, ...]:
    if chunk.isascii():
        return _terms_of(chunk.decode())
    return tuple(chain.from_iterable(map(_terms_of, _TOKEN.findall(chunk.decode()))))


def _terms_of(token: str) -> tuple[str, ...]:
    """A word's stem, an identifier with its parts, or the character pairs of unspaced text."""
    if _IS_UNSPACED.match(token):
        return tuple(map("".join, pairwise(token)))
    if token[0].isdigit():
        return ()
    if "_" in token or (token.isascii() and not (token[1:].islower() or token.isupper())):
        return (*_stems(_PART.findall(token)), *([token.lower()] if len(token) > 2 else []))
    return _stems([token])


def _stems(words: list[str]) -> tuple[str, ...]:
    folded = (word.casefold() for word in words if len(word) > 2 or word >= "\uac00")  # Hangul
    return tuple(word.rstrip("s")[:STEM_CHARS] for word in folded if word not in _COMMON)


def spelling(term: str, text: str) -> str:
    """The word of the text that gave this term."""
    if _IS_UNSPACED.match(term):
        return term
    return next((token for token in _TOKEN.findall(text) if term in _terms_of(token)), term)
