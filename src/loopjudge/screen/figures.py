"""Whether the numbers in a result are news. A rising row count is; a random id is not."""

import re
from dataclasses import dataclass, field

from loopjudge.screen.arguments import ARGUMENTS_COMPARED
from loopjudge.screen.calls import Call
from loopjudge.screen.memory import Seen, remember
from loopjudge.screen.words import has_digit, key_of, scrub, split_words

_FIELD_EDGES = bytes.maketrans(b"{},", b"\n\n\n")
_THOUSANDS = re.compile(rb",(?<=\d,)(?=\d{3})")
_TALLY = re.compile(rb"pass|ready|complete|numbered|\d of \d")
_BOOKKEEPING = {b"revision", b"rev", b"etag", b"seq", b"sequence", b"cursor", b"token", b"page"}
_BOOKKEEPING |= {b"quota", b"ratelimit", b"tokens", b"credits", b"round", b"x"}
_BOOKKEEPING |= {b"calls", b"requests", b"polls", b"load", b"correlation"}
_MOST_BOOKKEEPING = 4
# In search results, a fraction or a percentage is a relevance score.
_SCORE = re.compile(r"(?<![\d.])(?:\d\d?\.\d{2,20}|\d\d(?:\.\d)?%)")
_FRACTION = re.compile(r"/(?<=\d/)(?=\d{1,9}(?![\w./]))")
_SUFFIX = re.compile(r"_(?<!attempt_)(?<!try_)(?<!req_)(?=\d{1,3}\b)")  # as in test_12
_MOST_READ = 16
_MOST_TRENDS = 200
_ERRATIC = 2


@dataclass(slots=True)
class Figures:
    """The parts of one result that hold numbers not seen before."""

    new: list[list[bytes]]
    """The words of each such part, without noise and without numbers that echo the call."""
    share: float
    """Of all the parts that hold a number."""


_NONE = Figures([], 0.0)


def split_parts(text: bytes) -> list[bytes]:
    """The text's lines, or its fields and sentences if it has few lines."""
    if text.count(b"\n") >= 4:
        return text.split(b"\n")
    if b"," in text:
        text = _THOUSANDS.sub(b"", text)
    return text.translate(_FIELD_EDGES).replace(b". ", b"\n").split(b"\n")


def new_figures(
    parts: list[bytes], unseen: list[bytes], call: Call, seen: Seen, *, is_scrubbed: bool
) -> Figures:
    candidates = list(filter(has_digit, unseen))
    if not candidates:
        return _NONE
    read = candidates[:: len(candidates) // _MOST_READ + 1]
    text = b"\n".join(read).decode(errors="replace")
    if not is_scrubbed:
        text = scrub(text)
    if call.kind == "search" and " " in call.text:
        text = _SCORE.sub(" ", text)
    echoed = set(filter(has_digit, split_words(call.text[:ARGUMENTS_COMPARED])))
    lines = _SUFFIX.sub(" numbered ", _FRACTION.sub(" of ", text)).split("\n")
    cleaned = ([word for word in split_words(line) if word not in echoed] for line in lines)
    numbered = [words for words in cleaned if any(map(has_digit, words))]
    content = [words for words in numbered if not _is_bookkeeping(words)]
    if len(parts) > 1 and len(numbered) - len(content) <= _MOST_BOOKKEEPING:
        # Beside other content, a cursor or a revision is bookkeeping. Alone, it is the answer,
        # and many of them are the records' own numbers.
        numbered = content
    new = [key[1:].split() for key in seen.add(b"#" + b" ".join(words) for words in numbered)]
    if not new:
        return _NONE
    total = len(set(filter(has_digit, parts)))
    return Figures(new, len(new) / len(read) * len(candidates) / total)


def _is_bookkeeping(words: list[bytes]) -> bool:
    is_opaque = all(len(word) >= 8 and not word.isdigit() for word in filter(has_digit, words))
    return (
        len(words) <= 4
        and b"ids" not in words
        and (is_opaque or not _BOOKKEEPING.isdisjoint(words))
    )


@dataclass(slots=True)
class Trends:
    """The way each number has moved over the repeats of one call."""

    latest: dict[int, tuple[int, int]] = field(default_factory=dict)
    """The last value and its direction: -1, 1, 0 before it has moved, or _ERRATIC."""

    def advance(self, call_key: int, figures: Figures, *, tallies_only: bool) -> bool:
        """Whether some number moved, and has only ever moved that way."""
        advanced = False
        for words in figures.new:
            if tallies_only and not _TALLY.search(b" ".join(words)):
                continue
            name = b" ".join(word for word in words if not has_digit(word))
            numbers = [int(word) for word in words if word.isdigit() and len(word) < 16]
            for position, value in enumerate(numbers[:6]):
                key = key_of(b"%d %d %b" % (call_key, position, name))
                last, direction = self.latest.get(key, (value, 0))
                if value != last:
                    move = 1 if value > last else -1
                    direction = move if direction in (0, move) else _ERRATIC
                    advanced |= direction != _ERRATIC
                remember(self.latest, key, (value, direction), _MOST_TRENDS)
        return advanced
