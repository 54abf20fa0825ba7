"""MinHash sketches, for telling near-duplicate calls, results and messages."""

import copy
import functools
from typing import Any

from xxhash import xxh32_intdigest

from loopjudge.screen.words import split_words, trigrams

_NEAR_DUPLICATE = 0.75
_FEWEST_WORDS = 16


def are_alike(first: str, second: str) -> bool:
    """Whether two texts share most of their word trigrams. Short ones must be equal.

    Callers keep the texts and no sketch is ever saved, so datasketch is free to change its hashes.
    """
    if first == second:
        return True
    if min(len(first), len(second)) < _NEAR_DUPLICATE * max(len(first), len(second)):
        return False
    one, other = _sketch(first), _sketch(second)
    return one is not None and other is not None and one.jaccard(other) >= _NEAR_DUPLICATE


@functools.cache
def load_minhash() -> Any:
    """The empty sketch that all others are copied from. The first call takes most of a second."""

    from datasketch import MinHash  # loads scipy

    return MinHash(num_perm=64, hashfunc=xxh32_intdigest)


@functools.lru_cache(maxsize=16)
def _sketch(text: str) -> Any:
    words = split_words(text)
    if len(words) < _FEWEST_WORDS:
        return None
    # A shallow copy is far quicker than MinHash.copy, and safe since an update replaces the array.
    minhash = copy.copy(load_minhash())
    minhash.update_batch(trigrams(words))
    return minhash
