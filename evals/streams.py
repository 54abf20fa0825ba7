"""Endless invented runs, and one very large result, for the speed benchmark."""

import random
from collections.abc import Callable, Iterator
from itertools import count, cycle

Call = tuple[str, dict[str, str], str]

TASK = "Review each module in src and fix what the linter reports."
LOOP_LENGTH = 40


def healthy() -> Iterator[Call]:
    """Every call and every result is new."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdefghijklmnopqrstuvwxyz", k=7)) for _ in range(20_000)]
    for tool in cycle(["read_file", "lint", "search"]):
        lines = (" ".join(draw.choices(words, k=8)) for _ in range(12))
        yield tool, {"path": "src/{}/{}.py".format(*draw.choices(words, k=2))}, "\n".join(lines)


def looping() -> Iterator[Call]:
    """One episode that never ends."""
    for number in count():
        yield "lint", {"path": "src"}, f"Error: permission denied (request id {number:016x})"


def relapsing() -> Iterator[Call]:
    """Work and loops by turns, so that episodes keep opening and closing."""
    work = healthy()
    while True:
        yield from (next(work) for _ in range(LOOP_LENGTH))
        tool, args, _ = next(work)
        yield from [(tool, args, f"Error: cannot open {args['path']}")] * LOOP_LENGTH


STREAMS: dict[str, Callable[[], Iterator[Call]]] = {
    "healthy": healthy,
    "one endless loop": looping,
    "many loops": relapsing,
}


def large_result(size: int, middle: str) -> str:
    """A log of about `size` characters, with `middle` as one line near its centre."""
    calls, lines, length = healthy(), [], 0
    while length < size:
        lines.append(next(calls)[2])
        length += len(lines[-1]) + 1
    lines.insert(len(lines) // 2 + 7, middle)
    return "\n".join(lines)
