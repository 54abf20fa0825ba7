"""The simple rules that agent harnesses use. Each gives the first step it flags, or None."""

import json
from collections import Counter
from collections.abc import Callable
from functools import partial

from loopjudge.trace import Trace


def repeats(trace: Trace, times: int, window: int) -> int | None:
    calls = _calls(trace)
    for end, call in enumerate(calls, 1):
        if calls[max(end - window, 0) : end].count(call) >= times:
            return end
    return None


def repeats_anywhere(trace: Trace, times: int) -> int | None:
    seen: Counter[str] = Counter()
    for number, call in enumerate(_calls(trace), 1):
        seen[call] += 1
        if seen[call] >= times:
            return number
    return None


def exact_cycle(trace: Trace, times: int, longest: int) -> int | None:
    calls = _calls(trace)
    for end in range(1, len(calls) + 1):
        for period in range(1, min(longest, end // times) + 1):
            if calls[end - period * times : end] == calls[end - period : end] * times:
                return end
    return None


def run_length(trace: Trace, steps: int) -> int | None:
    return steps if len(trace.steps) >= steps else None


def _calls(trace: Trace) -> list[str]:
    """A turn with no call repeats another only if its text does."""
    return [
        json.dumps([step.tool, step.args if step.tool else step.reasoning], sort_keys=True)
        for step in trace.steps
    ]


BASELINES: dict[str, Callable[[Trace], int | None]] = {
    "same call 3 times in 6": partial(repeats, times=3, window=6),
    "same call 5 times running": partial(repeats, times=5, window=5),
    "exact cycle, period 1-5, five times": partial(exact_cycle, times=5, longest=5),
    "same call 5 times anywhere": partial(repeats_anywhere, times=5),
    "run has 20 steps or more": partial(run_length, steps=20),
}
