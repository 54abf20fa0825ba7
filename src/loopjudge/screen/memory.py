"""What the run has shown so far, in a fixed amount of memory."""

import base64
import zlib
from collections.abc import Iterable
from typing import Any, Self

from xxhash import xxh3_64_intdigest

_SLOTS = 1 << 18
_MASK = _SLOTS - 1
_GENERATION = 6000
_CURRENT = 2
_AGED = bytes(age // 2 for age in range(256))


class Seen:
    """A Bloom filter that forgets: an item lasts one to two generations after its last sighting.
    At its fullest it takes under one new item in a hundred for an old one."""

    def __init__(self) -> None:
        self._slots = bytearray(_SLOTS)
        self._added = 0

    def add(self, items: Iterable[bytes]) -> list[bytes]:
        """Remember the items, and return those that were new."""
        slots, new, added = self._slots, [], self._added
        for item in items:
            key = xxh3_64_intdigest(item)
            first, second = key & _MASK, key >> 46
            ages = slots[first] * slots[second]
            if ages != _CURRENT * _CURRENT:
                slots[first] = slots[second] = _CURRENT
                added += 1
                if not ages:
                    new.append(item)
        self._added = added
        if added > _GENERATION:
            self._slots, self._added = slots.translate(_AGED), 0
        return new

    def dump(self) -> dict[str, Any]:
        packed = base64.b64encode(zlib.compress(self._slots, 1)).decode()
        return {"added": self._added, "slots": packed}

    @classmethod
    def load(cls, state: dict[str, Any]) -> Self:
        try:
            slots = zlib.decompressobj().decompress(base64.b64decode(state["slots"]), _SLOTS)
        except zlib.error as error:
            raise ValueError(f"the memory of results is damaged: {error}") from None
        if len(slots) != _SLOTS:
            raise ValueError("the memory of results is cut short")
        seen = cls()
        seen._slots, seen._added = bytearray(slots), int(state["added"])
        return seen


def remember(recent: dict[int, Any], key: int, value: Any, limit: int) -> None:
    """Store `value` as the newest entry, dropping the oldest beyond `limit`."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
