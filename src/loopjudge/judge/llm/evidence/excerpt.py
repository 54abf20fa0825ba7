"""A quotation that keeps the most telling pieces of a text, at any width."""

import re
from collections.abc import Set
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from loopjudge.judge.llm.evidence.pieces import Piece
from loopjudge.judge.llm.evidence.quoting import flatten
from loopjudge.safe_text import clip

WIDEST = 1500
"""Characters of one text that are ever shown."""
WORD = re.compile(r"\w+")
_LEAST_PART = 24
_GAP = " … "


class Worth(IntEnum):
    NEW = 0
    RENUMBERED = 1
    SEEN = 2
    BOILERPLATE = 3


# The part of the width that pieces may fill. What they leave goes to the other steps.
_SHARE = {Worth.NEW: 1.0, Worth.RENUMBERED: 1.0, Worth.SEEN: 0.6, Worth.BOILERPLATE: 0.3}


@dataclass(frozen=True)
class Excerpt:
    pieces: list[Piece]
    order: list[tuple[int, Worth]]
    """Places in `pieces`, the most telling first."""
    new_words: Set[str] = frozenset()

    @cached_property
    def _size(self) -> int:
        return sum(len(piece.text) + 2 for piece in self.pieces)

    def render(self, width: int) -> str:
        kept = self._choose(width)
        parts, last = [], -1
        for place in sorted(kept):
            joint = "\n" if self.pieces[place].starts_line else ""
            parts += [joint if place == last + 1 else _GAP, kept[place]]
            last = place
        parts.append(_GAP if last < len(self.pieces) - 1 else "")
        # Only now, since pieces that are harmless apart may join into a tag.
        return f"«{flatten(''.join(parts).replace('… …', '…'), WIDEST * 2)}»"

    def _choose(self, width: int) -> dict[int, str]:
        if self._size <= width * _SHARE[Worth.SEEN]:
            return {place: piece.text for place, piece in enumerate(self.pieces)}
        kept: dict[int, str] = {}
        used = 0
        for place, worth in self.order:
            text = self.pieces[place].text
            room = int(width * _SHARE[worth]) - used if kept else self._first_room(width)
            if len(text) > room and kept and (room < _LEAST_PART or worth > Worth.RENUMBERED):
                break
            kept[place] = self._shorten(text, room)
            used += len(kept[place]) + 2
        return kept

    def _first_room(self, width: int) -> int:
        """The first piece leaves up to half of the width to what is new after it."""
        news = (self.pieces[p].text for p, worth in self.order[1:4] if worth <= Worth.RENUMBERED)
        if width < 2 * _LEAST_PART + 2:
            return width
        return max(width - sum(len(text) + 2 for text in news), width // 2 - 2)

    def _shorten(self, text: str, room: int) -> str:
        """Keeps the first new word in view, preferring one that is not a number or an id."""
        if len(text) <= room:
            return text
        focus = None
        for match in WORD.finditer(text) if self.new_words else ():
            if match[0] in self.new_words:
                focus = match if match[0].isalpha() else focus or match
                if match[0].isalpha():
                    break
        if focus is None:
            return clip(text, room)
        if focus.end() < room - 2 or focus.start() < room // 3:
            return text[: room - 1].rstrip() + "…"
        head = room // 4
        start = max(min(focus.start() - 6, len(text) - (room - head - 2)), head)
        end = start + room - head - 2
        return f"{text[:head]}…{text[start:end]}{'…' if end < len(text) else ''}"
