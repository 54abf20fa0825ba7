"""One result held against everything the run has shown, leaving out what echoes the call.

A short result is compared by word trigrams. A long one is compared by lines, which costs a tenth
as much, and only the few lines that differ are then compared by trigrams.
"""

from dataclasses import dataclass

from xxhash import xxh3_64_intdigest

from loopjudge.screen.calls import Call
from loopjudge.screen.feedback import SHORT
from loopjudge.screen.figures import split_parts
from loopjudge.screen.memory import Seen
from loopjudge.screen.words import (
    BREAK,
    SIZE_CAP,
    key_of,
    plain_words,
    sample,
    scrub,
    skeletons,
    split_words,
    trigrams,
)

_SHORTEST_QUOTE = 6
_FEWEST_LINES = 4

_CHARACTERS_A_WORD = 8


@dataclass(slots=True)
class Reading:
    raw: int
    """A hash of the result as it is."""
    state: int
    """A hash of its words. For a short result, in any order and without a quotation of the call."""
    size: int
    """In words, or an estimate."""
    new: int
    """How many of them are in new surroundings."""
    is_unheard_of: bool
    """No line of it has been seen, although its words may all be the call's."""
    bulk_is_new: bool
    """It is too long to read whole, and differs from earlier results between its two ends."""
    parts: list[bytes]
    unseen_parts: list[bytes]
    is_scrubbed: bool

    @property
    def share(self) -> float:
        return self.new / self.size if self.size else 0.0


def read_result(result: str, call: Call, seen: Seen, *, repeated: bool) -> Reading:
    data = result.encode("utf-8", "surrogatepass")
    # An echo of a repeated call is old already, and must not hide the new words beside it.
    echoing = call if not repeated or call.kind == "edit" else None
    if len(result) <= SHORT:
        return _read_short(result, key_of(data), call, echoing, seen)
    is_huge = len(result) > SIZE_CAP
    text = (sample(result).encode("utf-8", "surrogatepass") if is_huge else data).lower()
    parts = split_parts(text)
    lines = skeletons(b"\n".join(parts) if text.count(b"\n") < _FEWEST_LINES else text)
    unseen = seen.add(lines)
    size = len(text) // _CHARACTERS_A_WORD
    new = size * sum(map(len, unseen)) // max(sum(map(len, lines)), 1)
    if unseen and new * _CHARACTERS_A_WORD <= SHORT // 2:
        fresh = set(unseen)
        differing = [part for part, line in zip(parts, lines, strict=True) if line in fresh]
        words = plain_words(scrub(b"\n".join(differing)[: 2 * SHORT].decode(errors="replace")))
        new = _count_own(seen.add(trigrams(words)), echoing)
    bulk_is_new = is_huge and _bulk_is_new(data, seen)
    state = key_of(b"\n".join(lines))
    unseen = seen.add(parts)
    return Reading(key_of(data), state, size, new, False, bulk_is_new, parts, unseen, False)


def _read_short(result: str, raw: int, call: Call, echoing: Call | None, seen: Seen) -> Reading:
    quoted = max(call.text.split("\n"), key=len) if len(call.text) <= SHORT else ""
    if len(quoted) >= _SHORTEST_QUOTE and not quoted.isdigit():
        result = result.replace(quoted, " ")
    scrubbed = scrub(result)
    words, text = plain_words(scrubbed), scrubbed.encode("utf-8", "surrogatepass")
    grams = trigrams(words)
    unseen = seen.add(grams)
    parts = split_parts(text)
    unseen_parts = seen.add(parts)
    has_lines = result.count("\n") >= _FEWEST_LINES
    if has_lines and not seen.add(skeletons(result.encode("utf-8", "surrogatepass").lower())):
        unseen = [] if echoing else unseen  # an excerpt of a long result
    new = _count_own(unseen, echoing)
    unheard_of = len(unseen) > 2 and len(unseen_parts) >= len(parts) - 1
    state = sum(map(xxh3_64_intdigest, grams)) % (1 << 52)
    return Reading(raw, state, len(words), new, unheard_of, False, parts, unseen_parts, True)


def _count_own(unseen: list[bytes], echoing: Call | None) -> int:
    """How many of the trigrams hold no word of the call."""
    if echoing is None or not unseen:
        return len(unseen)
    echo = set(split_words(f"{echoing.names} {echoing.text}"))
    echo.discard(BREAK)
    return sum(map(echo.isdisjoint, map(bytes.split, unseen)))


def _bulk_is_new(data: bytes, seen: Seen) -> bool:
    """The ends, where clocks and ids gather, are in the sample and are left out of this hash.
    Cutting at a line's end keeps a longer id there from shifting the rest."""
    edge = SIZE_CAP // 3
    start, end = data.rfind(b"\n", 0, edge) + 1, data.find(b"\n", len(data) - edge)
    bulk = memoryview(data)[start : end if end > 0 else len(data)]
    return bool(seen.add([b"bulk %d" % xxh3_64_intdigest(bulk)]))
