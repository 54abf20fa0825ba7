"""Cutting a text into the pieces that can be quoted or dropped: lines, and parts of long lines."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loopjudge.judge.llm.evidence.quoting import spell_value
from loopjudge.safe_text import clip

LONGEST = 100_000
"""Characters of one text that are read."""
_LONG_LINE = 160
_DEEPEST = 4
_LEAST_ACTIONS, _MOST = 4, 0.7
_PARTS = re.compile(r".{30,120}?(?:[.,;!?] |[。，]|,(?=\S))|.{1,120}(?: |$)|.{1,120}")
_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_ESCAPE = re.compile(r'\\{1,4}(u[0-9a-fA-F]{4}|[nrt"/])')
_UNESCAPED = {"n": "\n", "r": "\n", "t": " ", '"': '"', "/": "/"}
_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_NUMBERED_WORD = re.compile(r"\b[A-Za-z_]*+\d\w*", re.ASCII)
# These only decide what is quoted first, so a miss or a false match costs little.
_TROUBLE = [
    re.compile(pattern)
    for pattern in (
        *("error", "exception", "fail", "denied", "refused", "rejected", "invalid", "timed out"),
        *("not found", "no such", "can(?:not|'t)", "could not", "unable to"),
        r"code(?:(?<=exitcode)|(?<=exit.code)|(?<=returncode))\W{1,3}[1-9]",
    )
]
_DIAGNOSIS = [
    re.compile(word + r"(?:\[\w+\])?(?:: |=)(?!null|false|none)[^\s\"]")
    for word in ("error", "exception", "fatal", "panic")
] + [re.compile(r"failed\b(?<!\b0 failed)")]


class Piece(NamedTuple):
    text: str
    shape: str
    """The text without its numbers and ids."""
    starts_line: bool
    trouble: int
    """2 if it reports an error, 1 if it may."""


def shape_of(text: str) -> str:
    return _NUMBERED_WORD.sub("0", text)


def split(text: str) -> list[Piece]:
    texts: list[str] = []
    starts: list[bool] = []
    for raw in _lines(_COLOUR.sub("", clip(text, LONGEST)), 0):
        if line := " ".join(raw.split()):
            parts = _PARTS.findall(line) if len(line) > _LONG_LINE else [line]
            texts += parts
            starts += [True] + [False] * (len(parts) - 1)
    joined = "\n".join(texts)
    return list(map(Piece, texts, shape_of(joined).split("\n"), starts, _troubles(joined.lower())))


def _troubles(text: str) -> list[int]:
    """For each line. Searching the whole text for one word at a time is by far the fastest way."""
    troubles = [0] * (text.count("\n") + 1)
    for grade, patterns in enumerate((_TROUBLE, _DIAGNOSIS), 1):
        for pattern in patterns:
            line = position = 0
            for match in pattern.finditer(text):
                line += text.count("\n", position, position := match.start())
                troubles[line] = grade
    return troubles


def boilerplate(answers: Iterable[tuple[str, list[Piece]]]) -> set[str]:
    """Of (action, feedback) pairs, the shapes that come back whatever the action, either unchanged
    or counting steadily: banners, clocks, budgets. A score comes back too, but does neither."""
    texts: dict[str, list[str]] = defaultdict(list)
    actions = set()
    for action, pieces in answers:
        if action not in actions:
            actions.add(action)
            for shape, text in {piece.shape: piece.text for piece in pieces}.items():
                texts[shape].append(text)
    least = max(len(actions) * _MOST, _LEAST_ACTIONS)
    return {shape for shape, seen in texts.items() if len(seen) >= least and _is_steady(seen)}


def _is_steady(texts: list[str]) -> bool:
    if (distinct := len(set(texts))) == 1:
        return True
    numbers = [list(map(float, _NUMBER.findall(text))) for text in texts]
    return distinct > len(texts) * _MOST and sorted(numbers) in (numbers, numbers[::-1])


def _lines(text: str, depth: int) -> Iterator[str]:
    """JSON gives a line for each field or record, without its escapes."""
    if depth < _DEEPEST and (fields := _fields(text)):
        for name, value in fields:
            if isinstance(value, str):
                first, *rest = list(_lines(value.strip(), depth + 1)) or ['""']
                yield from (name + first, *rest)
            else:
                yield from _lines_of_text(name + spell_value(value))
    else:
        yield from _lines_of_text(text)


def _fields(text: str) -> list[tuple[str, object]]:
    try:
        value = json.loads(text, strict=False) if text.startswith(("{", "[")) else []
    except (ValueError, RecursionError):
        return []
    if isinstance(value, dict):
        return [(f"{name}=", item) for name, item in value.items()]
    # Each item of a short list is too small to be told from its like in other lists.
    return [("", item) for item in value] if len(text) > _LONG_LINE else []


def _lines_of_text(text: str) -> Iterator[str]:
    for line in text.splitlines():
        # JSON that is cut short, or lies among other text.
        if len(line) > _LONG_LINE and line.count("\\") > 2:
            yield from _ESCAPE.sub(_unescaped, line).splitlines()
        else:
            yield line


def _unescaped(match: re.Match[str]) -> str:
    return _UNESCAPED.get(match[1]) or chr(int(match[1][1:], 16))
