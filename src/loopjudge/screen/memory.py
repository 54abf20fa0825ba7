"""What the run has shown so far, in a fixed amount of memory."""

import base64
import zlib
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from loopjudge.screen.words import Hashes

_BITS = 20
_SHIFTS = np.array([[0], [_BITS], [2 * _BITS]], np.uint64)
_MASK = np.uint64((1 << _BITS) - 1)
_GENERATION = 40_000
_CURRENT = 2


class Seen:
    """A Bloom filter that forgets: a hash lasts one to two generations after its last sighting.
    At its fullest it takes about one new hash in a hundred for an old one."""

    def __init__(self) -> None:
        self._slots = np.zeros(1 << _BITS, np.uint8)
        self._added = 0

    def add(self, hashes: Hashes) -> npt.NDArray[np.bool_]:
        """Remember the hashes, and say which of them were new."""
        slots = ((hashes >> _SHIFTS) & _MASK).view(np.int64)
        ages = self._slots.take(slots).min(axis=0)
        self._slots[slots] = _CURRENT
        self._added += int(np.count_nonzero(ages != _CURRENT))
        if self._added > _GENERATION:
            self._slots >>= 1
            self._added = 0
        new: npt.NDArray[np.bool_] = ages == 0
        return new

    def dump(self) -> dict[str, Any]:
        planes = np.packbits(np.concatenate([self._slots == 1, self._slots == _CURRENT]))
        packed = base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode()
        return {"added": self._added, "slots": packed}

    @classmethod
    def load(cls, state: dict[str, Any]) -> Self:
        seen = cls()
        try:
            packed = zlib.decompressobj().decompress(base64.b64decode(state["slots"]), 1 << _BITS)
        except zlib.error as error:
            raise ValueError(f"the memory of results is damaged: {error}") from None
        previous, current = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(2, 1 << _BITS)
        seen._slots = previous + current * np.uint8(_CURRENT)
        seen._added = int(state["added"])
        return seen


def remember(recent: dict[int, Any], key: int, value: Any, limit: int) -> None:
    """Store `value` as the newest entry, dropping the oldest beyond `limit`."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
