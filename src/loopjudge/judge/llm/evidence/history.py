"""What is new in a text, given those shown before it.

The only reference is to the first of equal texts, which is quoted and has no reference itself, so a
reader never follows a chain.
"""

import re
from collections import Counter
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace

from loopjudge.judge.llm.evidence.excerpt import WORD, Excerpt, Worth
from loopjudge.judge.llm.evidence.pieces import LONGEST, Piece

_REMINDER = 90
"""Characters of a repeated text: enough to spare the reader a look back."""
_SHORT = 40
_MOSTLY = 0.6
_MARGIN = re.compile(r'^(?:\w+="?)?[\W\d]*')
"""A field's name, a prompt sign or a line number."""


@dataclass(frozen=True, slots=True)
class Shown:
    excerpt: Excerpt
    note: str = ""
    is_repeat: bool = False
    gone: Excerpt | None = None

    def render(self, width: int) -> str:
        if self.is_repeat and width < _SHORT:
            return self.note
        width = min(width, _REMINDER) if self.is_repeat else width
        gone = f"no longer has {self.gone.render(width // 2 + 12)}" if self.gone else ""
        notes = "; ".join(filter(None, [self.note, gone]))
        return self.excerpt.render(width) + (f" ({notes})" if notes else "")


@dataclass
class History:
    """The texts of one kind shown so far."""

    is_feedback: bool = False
    """Feedback leads with what went wrong, and the agent's own text with its first line."""
    boilerplate: Set[str] = frozenset()
    _firsts: dict[object, tuple[str, str, list[Piece], Shown]] = field(default_factory=dict)
    _latest: dict[str, list[Piece]] = field(default_factory=dict)
    _texts: set[str] = field(default_factory=set)
    _shapes: Counter[str] = field(default_factory=Counter)
    _words: set[str] = field(default_factory=set)

    def show(
        self, place: str, text: str, pieces: list[Piece], source: str, sent: Sequence[Piece] = ()
    ) -> Shown:
        """`source` names what produced the text, and `sent` is what it may echo."""
        before, self._latest[source] = self._latest.get(source, []), pieces
        routine = [p.shape in self.boilerplate and not p.trouble for p in pieces]
        is_whole = len(text) <= LONGEST
        key: object = text
        if is_whole and not all(routine):
            key = tuple(p.shape if r else p.text for p, r in zip(pieces, routine, strict=True))
        if key in self._firsts:
            first_place, first_text, first_pieces, first = self._firsts[key]
            aside = "spacing" if pieces == first_pieces else "boilerplate"
            note = f"same as {first_place}" + ("" if text == first_text else f" but for {aside}")
            return Shown(replace(first.excerpt, pieces=pieces), note, is_repeat=True)

        echoes = {_bare(piece) for piece in sent} - {""}
        worths = [
            Worth.BOILERPLATE if is_routine or (echoes and _bare(p) in echoes) else self._worth(p)
            for p, is_routine in zip(pieces, routine, strict=True)
        ]
        unseen = "\n".join(p.text for p in pieces if p.text not in self._texts)
        new_words = set(WORD.findall(unseen)) - self._words
        shown = Shown(Excerpt(pieces, self._order(pieces, worths), new_words))
        if is_whole and len(text) > _SHORT:
            gone = self._gone(before, pieces, min(worths, default=Worth.NEW))
            shown = replace(shown, note=_note(pieces, worths), gone=gone)
        self._firsts[key] = place, text, pieces, shown
        self._texts.update(piece.text for piece in pieces)
        self._shapes.update({piece.shape for piece in pieces})
        self._words |= new_words
        return shown

    def _worth(self, piece: Piece) -> Worth:
        if piece.text in self._texts:
            return Worth.SEEN
        return Worth.RENUMBERED if piece.shape in self._shapes else Worth.NEW

    def _order(self, pieces: list[Piece], worths: list[Worth]) -> list[tuple[int, Worth]]:
        """By worth; then the rarest, and both ends, where titles and totals are."""
        last, counts = len(pieces) - 1, self._shapes
        firsts = {pieces[n].shape: n for n in range(last, -1, -1)}
        ranks = [
            (worth, firsts[piece.shape] != n, counts.get(piece.shape, 0), 0 < n < last)
            for n, (piece, worth) in enumerate(zip(pieces, worths, strict=True))
        ]
        order = sorted(range(len(pieces)), key=ranks.__getitem__)
        if order:
            order.insert(0, order.pop(order.index(self._lead(pieces, worths, order))))
        return [(n, worths[n]) for n in order]

    def _lead(self, pieces: list[Piece], worths: list[Worth], order: list[int]) -> int:
        """The piece that says what the text is, whether or not it is new."""
        if not self.is_feedback:
            return next((n for n, piece in enumerate(pieces) if WORD.search(piece.text)), 0)
        if troubles := [n for n in order if pieces[n].trouble and worths[n] < Worth.BOILERPLATE]:
            # The last of several errors is usually the cause, as in a traceback.
            return max(troubles, key=lambda n: (pieces[n].trouble, -worths[n], n))
        return next((n for n in order if worths[n] in (Worth.NEW, Worth.SEEN)), order[0])

    def _gone(self, before: list[Piece], pieces: list[Piece], best: Worth) -> Excerpt | None:
        """What the source's last text had besides, if that is the news: a failure now fixed."""
        if best < Worth.SEEN and not self.is_feedback:
            return None
        shapes = {piece.shape for piece in pieces}
        gone = [piece for piece in before if piece.shape not in shapes]
        if 2 * len(gone) > len(before):
            return None
        gone = [piece for piece in gone if piece.trouble] or ([] if best == Worth.NEW else gone)
        gone = [piece._replace(starts_line=True) for piece in gone]
        return Excerpt(gone, [(place, Worth.NEW) for place in range(len(gone))]) if gone else None


def _bare(piece: Piece) -> str:
    return _MARGIN.sub("", piece.text).rstrip('" ')


def _note(pieces: list[Piece], worths: list[Worth]) -> str:
    sizes = [0] * len(Worth)
    for piece, worth in zip(pieces, worths, strict=True):
        sizes[worth] += len(piece.text)
    new, renumbered, seen, _ = sizes
    if not seen or seen < _MOSTLY * (new + renumbered + seen):
        return ""
    if new:
        return f"{100 * seen // (new + renumbered + seen)}% seen before"
    return "only numbers are new" if renumbered else "all seen before"
