"""One result held against everything the run has shown, leaving out what echoes the call."""

from dataclasses import dataclass

import numpy as np

from loopjudge.screen.calls import Call
from loopjudge.screen.feedback import SHORT
from loopjudge.screen.figures import record_parts
from loopjudge.screen.memory import Seen
from loopjudge.screen.words import BREAK, plain_words, sample, scrub, split_words, trigrams

_MOST_CHECKED = 60
_SHORTEST_QUOTE = 6


@dataclass(slots=True)
class Reading:
    words: list[bytes]
    echo: set[bytes]
    """The call's words."""
    new: int
    """How many of the result's trigrams are new."""
    share: float
    state: int
    """A hash of the words, whatever the order of the lines, without a quotation of the call."""
    parts: list[bytes]
    unseen_parts: list[bytes]


def read_result(result: str, call: Call, seen: Seen) -> Reading:
    text = sample(result)
    # In a long result the noise is digits, which plain_words drops for less than scrub costs.
    words = plain_words(scrub(text) if len(text) <= SHORT else text)
    echo = set(split_words(f"{call.names} {call.text}")) - {BREAK}
    grams = trigrams(words)
    unseen = np.flatnonzero(seen.add(grams)).tolist()
    checked = unseen[:: len(unseen) // _MOST_CHECKED + 1]
    own = sum(
        words[at] != BREAK and echo.isdisjoint(words[max(at - 1, 0) : at + 2]) for at in checked
    )
    new = own * len(unseen) // len(checked) if checked else 0
    share = new / len(words) if words else 0.0
    quoted = max(call.text.split("\n"), key=len) if len(text) <= SHORT else ""
    if len(quoted) >= _SHORTEST_QUOTE and quoted in text:
        grams = trigrams(plain_words(scrub(text.replace(quoted, " "))))
    return Reading(words, echo, new, share, int(grams.sum()) >> 12, *record_parts(text, seen))
