"""Telling the tool's answer from what the harness puts round it.

A frame is a line at a result's edge whose shape comes with most results, however the rest of them
looks: a budget, a counter, a banner, a field of a JSON envelope. It is learned from the run.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

import orjson

from loopjudge.screen import vocabulary
from loopjudge.screen.memory import remember
from loopjudge.screen.text import key_of, sample, split_words

_DEEPEST_FRAME = 10
_MOST_SHAPES = 64
_MOST_RESULTS = 0.75
_ENOUGH_LAYOUTS = 3
_LONGEST_METER, _LONGEST_LINE = 120, 240
_MOST_LINES_UNWRAPPED = 12
_LONGEST_JSON = 200_000
_DEEPEST_ENVELOPE = 4
_MAY_HOLD_JSON = re.compile(r'(?:[^\n]{0,200}\n){0,3}?\s{0,9}(?:\{\s*"|\[\s*[{"])').match
_OPENING = re.compile(r"\W{0,8}(?:[^\W\d]{1,30}(?![\w-]))?")


class Body(NamedTuple):
    text: str
    """The result without its frame, or a sample of a long one."""
    varying: str
    """The frame's lines that are not in their first words, such as a status that says "failed"."""
    guessed: bool
    """A line was taken for a frame by its wording, before the run could show it to be one."""
    usual_edges: tuple[bool, bool] = (False, False)
    """Whether its first line, and its last, has a shape that may yet prove to be a frame."""

    @classmethod
    def of(cls, text: str) -> "Body":
        """For a text that has no frame."""
        return cls(sample(text), "", False)


@dataclass(slots=True)
class Shape:
    """Lines at one edge that begin alike and have as many words."""

    first: str
    is_meter: bool
    """Its words are those of a counter, a budget, a process id or a notice."""
    is_constant: bool = True
    hits: int = 0
    last: int = 0
    """The latest result that it came with."""
    layouts: list[int] = field(default_factory=list)
    """The first few different layouts of the results that it came with."""


_Frame = list[tuple[Shape, str]]


@dataclass(slots=True)
class Frames:
    results: int = 0
    shapes: dict[str, Shape] = field(default_factory=dict)

    def peel(self, result: str, tool: str) -> Body:
        lines = list(filter(str.strip, sample(unwrap(result)).split("\n")))
        widths = [line.count(" ") for line in lines[: 2 * _DEEPEST_FRAME]]
        layout = key_of(f"{widths} {tool if len(lines) > 1 else ''}")
        self.results += 1
        head, opens_as_usual = self._frame(lines[:_DEEPEST_FRAME], "^", layout)
        tail, ends_as_usual = self._frame(lines[: -_DEEPEST_FRAME - 1 : -1], "$", layout)
        frame = head + tail
        body = lines[len(head) : len(lines) - len(tail)]
        guessed = not all(self._is_learned(shape) or shape.is_constant for shape, _ in frame)
        if not body:  # nothing but frame, so a line that may be the answer is taken for it
            known = {line for shape, line in frame if shape.is_constant or shape.is_meter}
            body = [line for line in lines if line not in known] or (lines if guessed else [])
            if not body and not all(self._is_learned(shape) for shape, _ in frame):
                body = [line for shape, line in head if not shape.is_meter] or lines
        varying = [line for shape, line in frame if not shape.is_meter and line != shape.first]
        edges = (opens_as_usual, ends_as_usual)
        return Body("\n".join(body), "\n".join(varying), guessed, edges)

    def surround(self, message: str) -> bool:
        """Whether the message begins or ends as the results do."""
        first, last = message.partition("\n")[0], message.rstrip().rpartition("\n")[2]
        shapes = map(self.shapes.get, ("^" + _shape_of(first), "$" + _shape_of(last)))
        return first != last and any(
            shape
            and (self._is_learned(shape) or shape.is_meter)
            and shape.hits >= _MOST_RESULTS * self.results
            for shape in shapes
        )

    def _frame(self, lines: list[str], side: str, layout: int) -> tuple[_Frame, bool]:
        """Count the lines' shapes from the outside in. Gives those that make a frame, and whether
        the next has come with most results too."""
        usual: _Frame = []
        for line in lines:
            name = side + _shape_of(line)
            shape = self.shapes.get(name) or Shape(line[:_LONGEST_LINE], _is_meter(line))
            if shape.last == self.results:  # rows of one shape are content
                if usual and usual[-1][0] is shape:
                    usual.pop()
                break
            remember(self.shapes, name, shape, _MOST_SHAPES)
            shape.hits, shape.last = shape.hits + 1, self.results
            shape.is_constant &= line[:_LONGEST_LINE] == shape.first
            if len(shape.layouts) < _ENOUGH_LAYOUTS and layout not in shape.layouts:
                shape.layouts.append(layout)
            if shape.hits < _MOST_RESULTS * self.results:
                break
            usual.append((shape, line))
        frame = list(takewhile(lambda each: each[0].is_meter or self._is_learned(each[0]), usual))
        return frame, len(usual) > len(frame)

    def _is_learned(self, shape: Shape) -> bool:
        is_steady = shape.is_constant or shape.hits == self.results
        return len(shape.layouts) >= _ENOUGH_LAYOUTS - is_steady


def _shape_of(line: str) -> str:
    opening = _OPENING.match(line)
    return f"{line.count(' ')} {opening[0] if opening else ''}"


def _is_meter(line: str) -> bool:
    words = split_words(line) if len(line) <= _LONGEST_METER else []
    is_notice = bool(words) and words[0].endswith(vocabulary.NOTICE_WORDS)
    return is_notice or not vocabulary.METER_WORDS.isdisjoint(words)


def unwrap(result: str) -> str:
    """JSON as lines of text, so that a result reads the same with an envelope and without."""
    if len(result) > _LONGEST_JSON or not _MAY_HOLD_JSON(result):
        return result
    try:
        return "\n".join(_lines(orjson.loads(result), 0))
    except (ValueError, TypeError):  # it has a frame round it, or was cut short
        if 0 < result.count("\n") <= _MOST_LINES_UNWRAPPED:
            return "\n".join(map(unwrap, result.split("\n")))
        return result.replace("\\n", "\n").replace('\\"', '"')


def _lines(value: Any, depth: int) -> Iterator[str]:
    if isinstance(value, str):
        yield unwrap(value) if depth < _DEEPEST_ENVELOPE else value
    elif isinstance(value, list) and len(value) == 1 and depth < _DEEPEST_ENVELOPE:
        yield from _lines(value[0], depth + 1)
    elif isinstance(value, dict) and depth < _DEEPEST_ENVELOPE:
        payloads = []
        for name, item in value.items():
            if name in vocabulary.PAYLOAD_KEYS or (
                isinstance(item, str) and (item.count(" ") > 3 or "\n" in item)
            ):
                payloads.append(item)
            elif isinstance(item, dict) and len(item) <= _DEEPEST_FRAME:
                yield from _lines(item, depth + 1)
            else:
                yield f'"{name}": {_spelled(item)}'
        for item in payloads:
            yield from _lines(item, depth + 1)
    elif value is not None:
        yield _spelled(value)


def _spelled(value: Any) -> str:
    return orjson.dumps(value).decode().replace("},{", "}\n{").replace("\\n", "\n")
