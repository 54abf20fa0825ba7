"""MinHash sketches, for telling near-duplicate calls, results and messages."""

import functools
from typing import Any

import numpy as np

from loopjudge.screen.words import trigrams

SCHEME = {"scheme": "affine32", "seed": 1, "num_perm": 48}
"""Saved with any sketch, since sketches made another way cannot be compared."""
_MOST_GRAMS = 256


@functools.cache
def _minhash() -> Any:
    from datasketch import MinHash  # loads scipy

    return MinHash(hashfunc=int, **SCHEME)


def sketch(words: list[bytes]) -> str:
    grams = (trigrams(words) >> np.uint64(32)).astype(np.uint32)
    if len(grams) > _MOST_GRAMS:
        # The smallest hashes are the same sample of any two texts, so likeness is kept.
        grams = np.unique(grams)[:_MOST_GRAMS]
    minhash = _minhash().copy()
    minhash.update_batch(grams.tolist())
    return str(minhash.hashvalues.astype("<u4").tobytes().hex())


def likeness(first: str, second: str) -> float:
    """The estimated share of trigrams that two texts have in common."""
    if not first or len(first) != len(second):
        return 0.0
    values = np.frombuffer(bytes.fromhex(first + second), "<u4").reshape(2, -1)
    return int(np.count_nonzero(values[0] == values[1])) / values.shape[1]
