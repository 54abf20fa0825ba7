"""The work done on the current task, as short texts that can be compared with it."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from loopjudge.safe_text import clip
from loopjudge.screen.drift_terms import terms
from loopjudge.trace import Step

REASONING_CHARS, ARGS_CHARS, RESULT_CHARS = 200, 150, 150
LONG_CHARS = 1000
MAX_STEPS = 400
MAX_REQUESTS = 8
MAX_VALUES = 8
MIN_REQUEST_TERMS = 2


@dataclass(frozen=True)
class Work:
    requests: tuple[str, ...]
    """The task, and what the user has added to it."""
    numbers: list[int]
    texts: list[str]
    """One for each of `numbers`. A repeat is left out: polling and loops are not drift."""
    tools: set[str]
    from_the_start: bool
    """The task's first steps are among these, and the user has added nothing since."""


def current_work(task: str, steps: Mapping[int, Step]) -> Work:
    numbers: list[int] = []
    requests, from_the_start = [task], 1 in steps
    for number, step in steps.items():
        for message in step.heard:
            if message.kind == "request":
                requests, numbers, from_the_start = [message.text], [], True
            elif message.kind in ("user", "reply") and _adds_to(requests, message.text):
                # The user may have steered the agent, so earlier steps are no yardstick.
                requests, numbers, from_the_start = [*requests, message.text], [], False
                del requests[1:-MAX_REQUESTS]
        numbers.append(number)
    numbers = numbers[:: 1 + len(numbers) // MAX_STEPS]
    distinct: dict[frozenset[str], tuple[int, str]] = {}
    for number in numbers:
        text = _text(steps[number])
        distinct.setdefault(terms(text), (number, text))
    return Work(
        requests=tuple(requests),
        numbers=[number for number, _ in distinct.values()],
        texts=[text for _, text in distinct.values()],
        tools={steps[number].tool or "" for number in numbers},
        from_the_start=from_the_start,
    )


def _adds_to(requests: list[str], message: str) -> bool:
    """False for "go on", and for a nudge that has been heard before."""
    return message not in requests and len(terms(message[:REASONING_CHARS])) >= MIN_REQUEST_TERMS


def own_words(step: Step) -> str:
    """What the agent wrote, as against what it was shown."""
    reasoning, args = clip(step.reasoning, REASONING_CHARS), _values(step.args, ARGS_CHARS)
    return f"{reasoning} {step.tool or ''} {args}"


def _text(step: Step) -> str:
    return f"{own_words(step)} {clip(step.result or '', RESULT_CHARS)}"


def long_text(step: Step) -> str:
    reasoning, result = clip(step.reasoning, LONG_CHARS), clip(step.result or "", LONG_CHARS)
    return f"{reasoning} {_values(step.args, LONG_CHARS)} {result}"


def _values(args: Any, limit: int, depth: int = 3) -> str:
    """The arguments' text, in bounded time however large they are."""
    if isinstance(args, str):
        return clip(args, limit)
    if depth and isinstance(args, (dict, list)):
        values = args.values() if isinstance(args, dict) else args
        parts = [_values(value, limit, depth - 1) for value in islice(values, MAX_VALUES)]
        return clip(" ".join(parts), limit)
    return ""
