"""How a text relates to earlier ones: the same, the same but for a few words, or new.

Clipping alone would drop a change in the middle of a long result, and that change is often the
whole answer. difflib is not used because it is quadratic at worst.
"""

import re
from collections import Counter, deque
from dataclasses import dataclass, field
from itertools import pairwise

from loopjudge.judge.llm.evidence.quoting import flatten, quote

WIDEST = 1500
"""Characters of one text that are ever shown."""
_SHORT = 50
"""A text this short is easier to read again than to look up."""
_COMPARED_WITH = 8
_CONTEXT_WORDS = 2
_MOST_CHANGED = 0.7
_MOST_WORDS = 50_000
_SAMPLE = 600
_LONGEST_WORD = 60
_CHANT = 5
"""How often a sentence must occur in one message."""
_PIECES = re.compile(r"[^,，。]{1,60}+[,，。]?")
_DIGIT = re.compile(r"\d")
_SENTENCE_ENDS = re.compile(r"[.!?。\n]")


@dataclass(frozen=True, slots=True)
class Shown:
    """A text, ready to be shown at any width."""

    flat: str
    relation: str = ""
    """How it relates to an earlier text, which says enough when there is no room to quote it."""
    gained: str = ""
    lost: str = ""
    remark: str = ""

    def render(self, width: int) -> str:
        if not self.relation:
            return quote(self.flat, width) + self.remark
        if not (self.gained or self.lost):
            short = len(self.flat) <= min(_SHORT, width)
            return f"«{self.flat}» ({self.relation})" if short else self.relation
        if len(self.flat) <= min(width, len(self.gained) + len(self.lost) + 2 * _SHORT):
            return f"«{self.flat}»"
        # What differs gets more room than other text.
        parts = [f"with {quote(self.gained, int(width * 1.5))}"] if self.gained else []
        parts += [f"without {quote(self.lost, width)}"] if self.lost else []
        return f"{self.relation} but {' and '.join(parts)}"


@dataclass(slots=True)
class _Earlier:
    step: int
    text: str
    lines: Counter[str]


@dataclass
class History:
    """The calls, results or remarks shown so far."""

    noun: str
    compare: bool = True
    """Whether to look for near repeats as well as exact ones."""
    _first_step: dict[str, int] = field(default_factory=dict)
    _flat: dict[str, str] = field(default_factory=dict)
    _recent: deque[_Earlier] = field(default_factory=lambda: deque(maxlen=_COMPARED_WITH))
    _by_source: dict[str, _Earlier] = field(default_factory=dict)
    _lines: set[str] = field(default_factory=set)

    def show(self, step: int, text: str, source: str = "") -> Shown:
        """`source` names what produced the text: its last product is the likeliest relative."""
        if text in self._first_step:
            return Shown(self._flat[text], f"same {self.noun} as step {self._first_step[text]}")
        flat = flatten(text, WIDEST)
        self._first_step[text], self._flat[text] = step, flat
        if len(text) <= _SHORT or not self.compare:
            return Shown(flat)
        this = _Earlier(step, text, Counter(text.splitlines()))
        shown = self._compare(this, flat, source) or Shown(flat, remark=self._remark(this))
        self._recent.append(this)
        self._by_source[source] = this
        self._lines.update(this.lines)
        return shown

    def _compare(self, this: _Earlier, flat: str, source: str) -> Shown | None:
        others = [*self._recent, *filter(None, [self._by_source.get(source)])]
        if not others:
            return None
        # Of equally close ones the last wins, which is the one from the same source.
        base = max(reversed(others), key=lambda other: len(other.lines.keys() & this.lines.keys()))
        added, removed = _only_in(this, base), _only_in(base, this)
        like = f"like step {base.step}"
        if _is_unrelated(added, removed, this.text):
            return None
        gained = _changed_words(added, removed)
        # What was merely replaced goes without saying; a failure that is gone does not.
        shrank = added.count("\n") < removed.count("\n") or len(added) + _SHORT < len(removed)
        lost = _changed_words(removed, added) if shrank or not gained else ""
        if not gained and not lost:
            return Shown(flat, f"{like}, with only the order or spacing changed")
        if len(gained) > len(this.text) * _MOST_CHANGED or len(lost) > len(this.text):
            return None
        return Shown(flat, like, flatten(gained, WIDEST), flatten(lost, WIDEST))

    def _remark(self, this: _Earlier) -> str:
        seen = sum(map(len, self._lines.intersection(this.lines)))
        share = seen / max(sum(map(len, this.lines)), 1)
        if share >= 0.6:
            return f" ({int(share * 100)}% of it seen in earlier steps)"
        return ""


def chant_remark(text: str) -> str:
    """Says so when one message repeats itself, which a clipped quotation would hide."""
    parts = [part.strip() for part in _SENTENCE_ENDS.split(text) if len(part) > 12]
    if len(parts) - len(set(parts)) < _CHANT - 1:
        return ""
    sentences = Counter(parts)
    repeats = max(sentences.values())
    repeated = sum(len(part) * times for part, times in sentences.items() if times >= _CHANT)
    if repeated * 3 <= len(text):
        return ""
    return f" ({len(text)} characters; one sentence occurs {repeats} times)"


def _only_in(one: _Earlier, other: _Earlier) -> str:
    count = other.lines.get
    return "\n".join([*[line for line, times in one.lines.items() if times > count(line, 0)], ""])


def _is_unrelated(added: str, removed: str, text: str) -> bool:
    """A quick test, which spares most texts the comparison word by word."""
    if len(removed) > 3 * len(text):
        return True
    if len(added) <= len(text) * _MOST_CHANGED:
        return False
    words = set(_words(added[:_SAMPLE]))
    return len(words.difference(_words(removed[:_SAMPLE]))) > len(words) / 2


def _words(text: str) -> list[str]:
    """Compact JSON and Chinese have few spaces, so long words are cut up."""
    words = text.split()
    if max(map(len, words), default=0) <= _LONGEST_WORD:
        return words
    return [
        piece
        for word in words
        for piece in (_PIECES.findall(word) if len(word) > _LONGEST_WORD else [word])
    ]


def _changed_words(text: str, base: str) -> str:
    """The stretches of `text` that `base` lacks, each with a little context."""
    if not base:
        return text.strip()
    words, base_words = _words(text), _words(base)
    if len(words) + len(base_words) > _MOST_WORDS:
        words, base_words = _from_first_difference(words, base_words)
    known = set(pairwise(["", *base_words, ""]))
    pairs = pairwise(["", *words, ""])
    spans: list[list[int]] = []
    for index in [index for index, pair in enumerate(pairs) if pair not in known]:
        start, end = max(index - _CONTEXT_WORDS, 0), index + _CONTEXT_WORDS
        if spans and start <= spans[-1][1]:
            spans[-1][1] = end
        else:
            spans.append([start, end])
    stretches = [words[start:end] for start, end in spans]
    # Clocks and ids go last, where clipping takes them before it takes a new word.
    vocabulary = set(base_words)
    stretches.sort(key=lambda s: all(word in vocabulary or _DIGIT.search(word) for word in s))
    return " … ".join(" ".join(stretch) for stretch in stretches)


def _from_first_difference(one: list[str], other: list[str]) -> tuple[list[str], list[str]]:
    """Bounds the memory that one enormous line takes."""
    shared = next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 0)
    start = max(shared - _CONTEXT_WORDS, 0)
    return one[start : start + _MOST_WORDS], other[start : start + _MOST_WORDS]
