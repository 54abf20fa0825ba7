"""The facts about an episode that no judge gets to decide: its calls, duration and waste."""

from collections.abc import Mapping
from typing import Any

from loopjudge.screen.usage import Usage
from loopjudge.trace import Step
from loopjudge.verdict import Cycle, Waste


def measure_cycles(
    steps: Mapping[int, Step], cycles: list[Cycle], *, all_wasted: bool = False
) -> dict[str, Any]:
    """The factual fields of an Episode that consists of these cycles. The first is no waste, unless
    it is a message that repeats itself."""
    usage = first = Usage()
    for number in range(cycles[0].start_step, cycles[-1].end_step + 1):
        if number in steps:
            usage = usage.after(steps[number])
        if number == cycles[0].end_step and not all_wasted:
            first = usage
    return measure_usage(Usage(), first, usage) | {
        "start_step": cycles[0].start_step,
        "end_step": cycles[-1].end_step,
        "cycle_count": len(cycles),
        "cycles": cycles,
    }


def measure_usage(opening: Usage, first: Usage, last: Usage) -> dict[str, Any]:
    """From the run's usage before the episode, after its first cycle, and after its last."""
    began = first.time if opening.time is None else opening.time
    return {
        "calls_requested": last.requested - opening.requested,
        "calls_executed": last.executed - opening.executed,
        "elapsed_seconds": None
        if began is None or last.time is None
        else max(last.time - began, 0),
        "waste": _waste(first, last),
    }


def _waste(first: Usage, last: Usage) -> Waste:
    turns, priced = last.turns - first.turns, last.priced_turns - first.priced_turns
    # Turns with no recorded cost are given the mean of the run's others.
    mean = last.cost / last.priced_turns if last.priced_turns else None
    cost = None if mean is None else last.cost - first.cost + mean * max(turns - priced, 0)
    return Waste(
        steps=last.steps - first.steps,
        tokens=last.tokens - first.tokens,
        tokens_basis="estimated" if last.unmetered_turns > first.unmetered_turns else "measured",
        cost=None if cost is None else round(cost, 8),
        cost_basis="unknown" if cost is None else "measured" if priced >= turns else "estimated",
    )
