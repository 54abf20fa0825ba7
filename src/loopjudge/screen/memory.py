"""What the run has shown so far, in a fixed amount of memory: a Bloom filter for what has been
seen at all, and MinHash sketches for the nearest earlier text."""

import base64
import copy
import functools
import zlib
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from loopjudge.screen.text import Hashes

STEPS_KEPT = 128
"""How far back a step is compared with others."""

_SLOTS = 1 << 18
_GENERATION = 16_000
_CURRENT = 2
_PERMUTATIONS = 32
_MOST_SHINGLES = 64

T = TypeVar("T")
K = TypeVar("K")


def _pack(buffer: bytearray) -> str:
    return base64.b64encode(zlib.compress(buffer, 1)).decode()


def _unpack(text: str) -> bytearray:
    return bytearray(zlib.decompressobj().decompress(base64.b64decode(text), 2 * _SLOTS))


Buffer = Annotated[bytearray, PlainValidator(_unpack), PlainSerializer(_pack)]
"""The memory behind an array, in a form that can be saved."""


@dataclass
class Seen:
    """A Bloom filter that forgets: an item lasts one to two generations after its last sighting.
    At its fullest it takes one new item in twenty for an old one."""

    buffer: Buffer = field(default_factory=lambda: bytearray(_SLOTS))
    added: int = 0

    def __post_init__(self) -> None:
        self._ages = np.frombuffer(self.buffer, np.uint8, _SLOTS)

    def add(self, items: Hashes) -> NDArray[np.bool_]:
        """Remember the items, and say of each whether it was new."""
        slots = (items.view(np.uint32) >> 14).astype(np.intp)
        ages = self._ages[slots]
        ages = np.minimum(ages[::2], ages[1::2])
        self._ages[slots] = _CURRENT
        self.added += int(np.count_nonzero(ages != _CURRENT))
        if self.added > _GENERATION:
            self._ages >>= 1
            self.added = 0
        is_new: NDArray[np.bool_] = ages == 0
        return is_new


@dataclass
class Sketches:
    """MinHash sketches of the latest texts, in a ring, each with the group that it belongs to."""

    buffer: Buffer = field(default_factory=lambda: bytearray(STEPS_KEPT * _PERMUTATIONS * 2))
    groups: list[int] = field(default_factory=lambda: [0] * STEPS_KEPT)
    count: int = 0
    scheme: str = ""

    def __post_init__(self) -> None:
        self._rows = np.frombuffer(self.buffer, np.uint16).reshape(STEPS_KEPT, _PERMUTATIONS)
        self._latest: NDArray[np.uint16] | None = None

    def nearest(self, shingles: Hashes) -> tuple[float, int]:
        """The Jaccard similarity of the most alike earlier text, and its group."""
        if not len(shingles):
            return 0.0, 0
        if len(shingles) > _MOST_SHINGLES:
            # The smallest hashes are the same sample of every text, and far quicker to sketch.
            shingles = np.partition(shingles, _MOST_SHINGLES)[:_MOST_SHINGLES]
        self._minhash.clear()
        self._minhash.update_batch(shingles.astype(np.uint32).tolist())
        self._latest = self._minhash.hashvalues.astype(np.uint16)
        agreeing = (self._rows[: self.count or 1] == self._latest).sum(axis=1)
        row = agreeing.argmax()
        return int(agreeing[row]) / _PERMUTATIONS, self.groups[row]

    def file_under(self, group: int) -> None:
        """Keep the text that was last looked up."""
        if self._latest is not None:
            row = self.count % STEPS_KEPT
            self._rows[row], self.groups[row], self._latest = self._latest, group, None
            self.count += 1

    @functools.cached_property
    def _minhash(self) -> Any:
        # A shallow copy is far quicker than MinHash.copy, and safe: clear() replaces the array.
        minhash = copy.copy(load_minhash())
        scheme = f"{minhash.scheme} {minhash.seed} {len(minhash)}"
        if scheme != self.scheme:  # those that were saved cannot be compared with new ones
            self._rows[:], self.scheme = 0, scheme
        return minhash


@functools.cache
def load_minhash() -> Any:
    """The empty sketch that all others are copied from. The first call takes most of a second."""
    from datasketch import MinHash  # loads scipy

    return MinHash(num_perm=_PERMUTATIONS, hashfunc=int)


def remember(recent: dict[K, T], key: K, value: T, limit: int) -> None:
    """Store `value` as the newest entry, dropping the oldest beyond `limit`."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
