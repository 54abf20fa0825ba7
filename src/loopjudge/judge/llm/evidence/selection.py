"""Which steps deserve the room, when not all of them fit."""

from collections.abc import Mapping, Sequence

from loopjudge.judge.case import Case
from loopjudge.judge.llm.evidence.pieces import shape_of
from loopjudge.judge.llm.evidence.quoting import spell_args
from loopjudge.safe_text import clip
from loopjudge.screen.chant import find_chant
from loopjudge.trace import Step
from loopjudge.verdict import Episode

_FIRST_CYCLES, _LAST_CYCLES, _AROUND = 5, 2, 3
_CHANT = 5
_WINDOW = 12
_BACKGROUND = 20.0


def emphasis(case: Case, candidates: Sequence[Episode]) -> dict[int, float]:
    """How much more text than the rest some steps get."""
    weights = dict.fromkeys(list(case.steps)[-2:], 1.5)
    for episode in candidates:
        start, end = episode.start_step, episode.end_step
        weights |= dict.fromkeys(range(start - _AROUND, end + _AROUND), 1.5)
    for episode in candidates:
        for cycle in episode.cycles[:2]:
            weights |= dict.fromkeys((cycle.start_step, cycle.end_step), 3.0)
    return weights


def steps_inside(case: Case, candidates: Sequence[Episode]) -> set[int]:
    return {n for n in case.steps if any(e.start_step <= n <= e.end_step for e in candidates)}


def key_steps(case: Case, candidates: Sequence[Episode]) -> set[int]:
    return {n for episode in candidates for end in _ends(episode) for n in end if n in case.steps}


def _ends(episode: Episode) -> tuple[range, range]:
    """The steps from the first cycle to the fifth and, backwards, those of the last cycles."""
    cycles = episode.cycles
    first = range(episode.start_step, cycles[:_FIRST_CYCLES][-1].end_step + 1)
    # Of a long episode only the first cycles and the latest one are known.
    last = cycles[-_LAST_CYCLES if len(cycles) == episode.cycle_count else -1 :]
    return first, range(episode.end_step, last[0].start_step - 1, -1)


def chants(step: Step) -> bool:
    """Whether the step's message, or its call, degenerates into one fragment."""
    texts = ((step.reasoning, True), (spell_args(step.args), False))
    return any(find_chant(text, is_prose=is_prose)[0] >= _CHANT for text, is_prose in texts)


def rank_steps(case: Case, candidates: Sequence[Episode]) -> list[int]:
    """Every step's number, the most telling first."""
    numbers = list(case.steps)
    repeats = repeated_steps(case.steps)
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
    promote([n for n in numbers if chants(case.steps[n])], 1, 2)
    for episode in candidates:
        start, end = episode.start_step, episode.end_step
        for steps in _ends(episode):
            promote(steps, 0, 1 / max(len(steps), 1))
        promote(range(start - 1, start - 1 - _AROUND, -1), 2, 3)
        promote(range(end + 1, end + 1 + _AROUND), 3, 3)
        inside = [n for n in numbers if start <= n <= end]
        promote(_spread([n for n in inside if n not in repeats]), 1, 1)
        promote(inside, _BACKGROUND - 1, 1 / max(len(inside), 1))
    return sorted(numbers, key=ranks.__getitem__)


def _background(case: Case, candidates: Sequence[Episode], repeats: set[int]) -> dict[int, float]:
    """Unbroken stretches, since a loop cannot be seen in scattered steps. Live, the latest come
    first; otherwise those outside the candidates that repeat most, then the latest."""
    numbers = list(case.steps)[::-1]
    if case.live:
        return {number: _BACKGROUND + place for place, number in enumerate(numbers)}
    covered = steps_inside(case, candidates)
    windows = [numbers[i : i + _WINDOW] for i in range(0, len(numbers), _WINDOW)]
    windows.sort(key=lambda window: -sum(n in repeats and n not in covered for n in window))
    ordered = (number for window in windows for number in window)
    return {number: _BACKGROUND + place for place, number in enumerate(ordered)}


def repeated_steps(steps: Mapping[int, Step]) -> set[int]:
    """The steps whose call and result, leaving numbers and ids aside, came before."""
    shapes: dict[str, int] = {}

    def shape(text: str) -> int:
        if text not in shapes:
            shapes[text] = hash(shape_of(clip(text, 20_000)))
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
