"""Which steps deserve the room, when not all of them fit."""

import re
from collections.abc import Mapping, Sequence

from loopjudge.judge.case import Case
from loopjudge.judge.llm.evidence.quoting import spell_args
from loopjudge.safe_text import clip
from loopjudge.trace import Step
from loopjudge.verdict import Episode

_FIRST_CYCLES, _LAST_CYCLES, _AROUND = 6, 2, 3
_WINDOW = 12
_NUMBERED_WORD = re.compile(r"\b[^\W\d]*+\d\w*")


def emphasis(case: Case, candidates: Sequence[Episode]) -> dict[int, float]:
    """How much more text than the rest some steps get."""
    weights = dict.fromkeys(list(case.steps)[-2:], 1.5)
    for episode in candidates:
        start, end = episode.start_step, episode.end_step
        weights |= dict.fromkeys(range(start - _AROUND, end + _AROUND), 1.5)
    for episode in candidates:
        for cycle in episode.cycles[:2]:
            weights |= dict.fromkeys((cycle.start_step, cycle.end_step), 4.0)
    return weights


def rank_steps(case: Case, candidates: Sequence[Episode]) -> list[int]:
    """Every step's number, the most telling first."""
    numbers = list(case.steps)
    repeats = _repeats(case.steps)
    # A smaller rank comes first. Counting within each group shares the room between the groups.
    ranks = _background(case, candidates, repeats)

    def promote(group: Sequence[int], rank: float, spacing: float) -> None:
        for place, number in enumerate(n for n in group if n in ranks):
            ranks[number] = min(ranks[number], rank + place * spacing)

    promote(numbers[: -_AROUND - 1 : -1], 2, 4)
    promote(numbers[:_AROUND], 8, 2)
    promote(_spread([n for n in numbers if case.steps[n].heard]), 5, 3)
    # Something new after a run of repeats may be what ends a loop, or what shows there is none.
    breaks = [n for n in numbers if n not in repeats and {n - 1, n - 2, n - 3} <= repeats]
    promote(_spread(breaks), 6, 2)
    for episode in candidates:
        start, end = episode.start_step, episode.end_step
        for cycles, rank in (
            (episode.cycles[:_FIRST_CYCLES], 0),
            (episode.cycles[-_LAST_CYCLES:], 3),
        ):
            steps = [n for cycle in cycles for n in range(cycle.start_step, cycle.end_step + 1)]
            promote(steps, rank, 0.5)
        promote(range(start - 1, start - 1 - _AROUND, -1), 2, 3)
        promote(range(end + 1, end + 1 + _AROUND), 3, 3)
        promote(_spread([n for n in numbers if start <= n <= end and n not in repeats]), 1, 1)
    return sorted(numbers, key=ranks.__getitem__)


def _background(case: Case, candidates: Sequence[Episode], repeats: set[int]) -> dict[int, float]:
    """Unbroken stretches, since a loop cannot be seen in scattered steps. Live, the latest come
    first; otherwise those outside the candidates that repeat most, then the latest."""
    numbers = list(case.steps)[::-1]
    if case.live:
        return {number: 20.0 + place for place, number in enumerate(numbers)}
    covered = {n for e in candidates for n in range(e.start_step, e.end_step + 1)}
    windows = [numbers[i : i + _WINDOW] for i in range(0, len(numbers), _WINDOW)]
    windows.sort(key=lambda window: -sum(n in repeats and n not in covered for n in window))
    ordered = (number for window in windows for number in window)
    return {number: 20.0 + place for place, number in enumerate(ordered)}


def _repeats(steps: Mapping[int, Step]) -> set[int]:
    """The steps whose call and result, leaving numbers and ids aside, came before."""
    shapes: dict[str, int] = {}

    def shape(text: str) -> int:
        if text not in shapes:
            shapes[text] = hash(_NUMBERED_WORD.sub("", clip(text, 20_000)))
        return shapes[text]

    seen, repeats = set(), set()
    for number, step in steps.items():
        call = spell_args(step.args) if step.tool else step.reasoning
        signature = (step.tool, shape(call), shape(step.result or ""), step.error)
        if signature in seen:
            repeats.add(number)
        seen.add(signature)
    return repeats


def _spread(numbers: list[int]) -> list[int]:
    """In an order of which any beginning samples the whole list evenly."""
    order = sorted(range(len(numbers)), key=lambda index: f"{index:032b}"[::-1])
    return [numbers[index] for index in order]
