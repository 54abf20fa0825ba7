"""Text for a page, as pieces: shortened with a note that says so, or compared with another text."""

import difflib
import re
from typing import Literal

Piece = tuple[Literal["plain", "added", "removed", "note", "step"], str]

_TOKEN = re.compile(r"\w+|\s+|.")
_CITATION = re.compile(r"(\bsteps? \d{1,7}(?:(?:, |,? and | to |[-–])\d{1,7}){0,20}\b)", re.I)
_NUMBER = re.compile(r"([0-9]+)")
_CONTEXT = 100
_NOT_WORTH_CUTTING = 80
_LONGEST_WORD = 20
_LONGEST_REMOVAL = 60


def shortened(text: str, limit: int) -> list[Piece]:
    """Both ends stay, since errors are often at the end."""
    if len(text) <= limit + _NOT_WORTH_CUTTING:
        return [("plain", text)]
    tail = limit // 3
    return [("plain", text[: limit - tail]), _left_out(len(text) - limit), ("plain", text[-tail:])]


def compared(old: str, new: str, limit: int) -> list[Piece]:
    """`new`, with what differs from `old` marked. The shared start and end are shortened first, so
    that one changed number deep in a long result is still shown."""
    start = _shared_start(old, new)
    end = _shared_start(old[start:][::-1], new[start:][::-1])
    old_middle, new_middle = old[start : len(old) - end], new[start : len(new) - end]
    pieces = shortened(new[:start], _CONTEXT)
    if len(new_middle) > limit:
        pieces += _word_changes(old_middle[:limit], new_middle[:limit])
        pieces.append(_left_out(len(new) - start - limit))
        return pieces
    pieces += _word_changes(old_middle[: 2 * limit], new_middle)
    return pieces + shortened(new[len(new) - end :], _CONTEXT)


def with_step_links(text: str, step_count: int) -> list[Piece]:
    """A judge's prose, with each step that it cites, and that exists, as a piece of its own."""
    pieces: list[Piece] = []
    for place, part in enumerate(_CITATION.split(text)):
        for word in _NUMBER.split(part) if place % 2 else [part]:
            cited = place % 2 and word.isdecimal() and 1 <= int(word) <= step_count
            pieces.append(("step", str(int(word))) if cited else ("plain", word))
    return pieces


def _shared_start(old: str, new: str) -> int:
    """The length of the common prefix, without the start of a word that goes on to differ."""
    differences = (at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    length = next(differences, min(len(old), len(new)))
    if old[length : length + 1].isalnum() or new[length : length + 1].isalnum():
        floor = max(length - _LONGEST_WORD, 0)
        while length > floor and new[length - 1].isalnum():
            length -= 1
    return length


def _word_changes(old: str, new: str) -> list[Piece]:
    old_words, new_words = _TOKEN.findall(old), _TOKEN.findall(new)
    # Spaces are junk, or two unrelated texts would seem to share every gap between their words.
    matcher = difflib.SequenceMatcher(str.isspace, old_words, new_words)
    pieces: list[Piece] = []
    for change, old_from, old_to, new_from, new_to in matcher.get_opcodes():
        if change == "delete":
            removed = "".join(old_words[old_from:old_to])
            ellipsis = "…" if len(removed) > _LONGEST_REMOVAL else ""
            pieces.append(("removed", removed[:_LONGEST_REMOVAL] + ellipsis))
        else:
            text = "".join(new_words[new_from:new_to])
            pieces.append(("plain" if change == "equal" else "added", text))
    return pieces


def _left_out(characters: int) -> Piece:
    return ("note", f"{characters:,} characters left out")
