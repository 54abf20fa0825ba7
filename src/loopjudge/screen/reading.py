"""One result held against everything the run has shown, leaving out what echoes the call."""

from dataclasses import dataclass
from itertools import compress

import numpy as np
from xxhash import xxh3_64_intdigest

from loopjudge.screen.calls import Call
from loopjudge.screen.feedback import SHORT
from loopjudge.screen.figures import split_parts
from loopjudge.screen.memory import Seen
from loopjudge.screen.words import (
    BREAK,
    SIZE_CAP,
    hash_each,
    key_of,
    plain_words,
    sample,
    scrub,
    split_words,
    trigrams,
)

_MOST_CHECKED = 24
_SHORTEST_QUOTE = 6


@dataclass(slots=True)
class Reading:
    raw: int
    """A hash of the result as it is."""
    state: int
    """A hash of its words, whatever the order of the lines, without a quotation of the call."""
    words: list[bytes]
    echo: set[bytes]
    """The call's words."""
    new: int
    """How many of its trigrams are new."""
    share: float
    is_unheard_of: bool
    """No line of it has been seen, although its words may all be the call's."""
    bulk_is_new: bool
    """It is too long to read whole, and differs from earlier results between its two ends."""
    parts: list[bytes]
    unseen_parts: list[bytes]


def read_result(result: str, call: Call, seen: Seen, *, repeated: bool) -> Reading:
    text = sample(result)
    is_short = len(text) <= SHORT
    quoted = max(call.text.split("\n"), key=len) if is_short else ""
    if len(quoted) >= _SHORTEST_QUOTE and not quoted.isdigit():
        text = text.replace(quoted, " ")
    # In a long result the noise is digits, which plain_words drops for less than scrub costs.
    words = plain_words(scrub(text) if is_short else text)
    grams, parts = trigrams(words), split_parts(text)
    is_new = seen.add(np.concatenate((grams, hash_each(parts))))
    unseen = is_new[: len(words)].nonzero()[0].tolist()
    unseen_parts = list(compress(parts, is_new[len(words) :].tolist()))

    echo = set(split_words(f"{call.names} {call.text}"))
    echo.discard(BREAK)
    # An echo of a repeated call is old already, and must not hide the new words beside it.
    new = _count_own(words, unseen, set() if repeated and call.kind != "edit" else echo)

    data = result.encode("utf-8", "surrogatepass")
    return Reading(
        raw=key_of(data),
        state=int(grams.sum()) >> 12,
        words=words,
        echo=echo,
        new=new,
        share=new / len(words) if words else 0.0,
        is_unheard_of=len(unseen) > 2 and len(unseen_parts) >= len(parts) - 1,
        bulk_is_new=len(result) > SIZE_CAP and _bulk_is_new(data, seen),
        parts=parts,
        unseen_parts=unseen_parts,
    )


def _count_own(words: list[bytes], unseen: list[int], echo: set[bytes]) -> int:
    """How many of the unseen trigrams hold no word of the call, judged from a sample of them."""
    checked = unseen[:: len(unseen) // _MOST_CHECKED + 1]
    own = [at for at in checked if echo.isdisjoint(words[at - 1 if at else 0 : at + 2])]
    own = [at for at in own if words[at] != BREAK]
    return len(own) * len(unseen) // len(checked) if checked else 0


def _bulk_is_new(data: bytes, seen: Seen) -> bool:
    """The ends, where clocks and ids gather, are in the sample and are left out of this hash.
    Cutting at a line's end keeps a longer id there from shifting the rest."""
    edge = SIZE_CAP // 3
    start, end = data.rfind(b"\n", 0, edge) + 1, data.find(b"\n", len(data) - edge)
    bulk = memoryview(data)[start : end if end > 0 else len(data)]
    return bool(seen.add(np.array([xxh3_64_intdigest(bulk)], np.uint64))[0])
