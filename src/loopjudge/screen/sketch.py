"""MinHash sketches, for telling near-duplicate calls, results and messages."""

import functools
from typing import Any

import numpy as np

from loopjudge.screen.words import split_words, trigrams

_NEAR_DUPLICATE = 0.75
_FEWEST_WORDS = 16
_MOST_GRAMS = 200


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
def _prototype() -> Any:
    from datasketch import MinHash  # loads scipy

    return MinHash(num_perm=64, hashfunc=int)


@functools.lru_cache(maxsize=64)
def _sketch(text: str) -> Any:
    words = split_words(text)
    if len(words) < _FEWEST_WORDS:
        return None
    grams = (trigrams(words) >> np.uint64(32)).astype(np.uint32)
    if len(grams) > _MOST_GRAMS:
        # The smallest hashes are the same sample of any two texts, so likeness is kept.
        grams = np.unique(grams)[:_MOST_GRAMS]
    minhash = _prototype().copy()
    minhash.update_batch(grams.tolist())
    return minhash
