"""The whole evidence: the task, the candidates, and as much of the timeline as fits."""

import string
from collections.abc import Sequence
from functools import cache

from loopjudge.judge.case import Case
from loopjudge.judge.llm.evidence.excerpt import WIDEST
from loopjudge.judge.llm.evidence.quoting import flatten, quote
from loopjudge.judge.llm.evidence.selection import emphasis, key_steps, rank_steps, steps_inside
from loopjudge.judge.llm.evidence.timeline import Timeline, spell_duration
from loopjudge.judge.llm.secrets import Masker
from loopjudge.judge.llm.tokens import count_tokens
from loopjudge.safe_text import clip
from loopjudge.verdict import Cycle, Episode

LETTERS = string.ascii_uppercase
"""Candidates go by letter, so that they are not taken for steps."""
_NARROW, _NARROWEST = 52, 26
"""Characters of a call or a result. Only to keep a candidate whole do they go below the first."""
_LEAST_TOKENS_A_STEP = 15
_WIDENINGS = 5
_LISTED_CYCLES, _FIRST_CYCLES = 12, 5


def render_evidence(case: Case, candidates: Sequence[Episode], budget: int) -> str:
    """At most `budget` tokens. It depends on the arguments alone, so it can key the cache."""
    masker = Masker()
    lines = [_task(case, masker, budget // 12), _run(case)]
    lines += [_candidate(letter, e) for letter, e in zip(LETTERS, candidates, strict=False)]
    if not candidates:
        lines.append("There are no candidates.")
    head = "\n".join(["<evidence>", *lines, "Steps:", ""])
    tail = "\n</evidence>"
    timeline = Timeline(case, emphasis(case, candidates), masker)
    room = budget - count_tokens(head + tail)
    return head + _fit(timeline, case, candidates, room) + tail


def _fit(timeline: Timeline, case: Case, candidates: Sequence[Episode], room: int) -> str:
    """As many steps as fit when narrow, then widened to fill the room."""
    most = min(len(case.steps), max(room // _LEAST_TOKENS_A_STEP, 1))
    ranked = cache(lambda: rank_steps(case, candidates))

    def shrink(count: int, least: int, widths: Sequence[int]) -> str | None:
        while True:
            timeline.choose(ranked()[:count] if count < len(case.steps) else case.steps)
            for width in widths if count == least else widths[:1]:
                text = timeline.render(width)
                tokens = count_tokens(text)
                if tokens <= room or not count:
                    return _widest(timeline, room, width, text, tokens)
            if count == least:
                return None
            count = max(min(max(int(count * 0.95 * room / tokens), 1), count - 1), least)

    # Every step of the candidates if possible; failing that, their first and last cycles.
    for needed in (steps_inside(case, candidates), key_steps(case, candidates)):
        if 0 < len(needed) <= most:
            least = max(place for place, n in enumerate(ranked(), 1) if n in needed)
            if text := shrink(max(most, least), least, (_NARROW, _NARROWEST)):
                return text
    return shrink(most, 0, [_NARROWEST if candidates else _NARROW]) or ""


def _widest(timeline: Timeline, room: int, least: int, text: str, tokens: int) -> str:
    """The timeline at about the greatest width that fits, given it at the `least`."""
    # Counting tokens is the slow part, so the search goes by length and only its result is counted.
    most = len(text) * room / max(tokens, 1)
    render = cache(timeline.render)
    fits, too_wide = float(least), float(WIDEST * 2)
    width = too_wide if most > 3 * len(text) else least * 3.0
    for _ in range(_WIDENINGS):
        if len(render(width)) <= most:
            fits = width
        else:
            too_wide = width
        if too_wide < fits * 1.1:
            break
        width = (fits * too_wide) ** 0.5
    while fits > least:
        if count_tokens(wider := render(fits)) <= room:
            return wider
        fits *= 0.92
    return text


def _task(case: Case, masker: Masker, tokens: int) -> str:
    task = flatten(masker.mask(case.task), tokens * 5)
    if not task:
        return "Task: not recorded"
    width = min(len(task), tokens * 5)
    while count_tokens(clip(task, width)) > tokens:
        width = width * 4 // 5
    return f"Task: {quote(task, width)}"


def _run(case: Case) -> str:
    state = "is still going, so judge its present state" if case.live else "has ended"
    timed = any(step.time is not None for step in case.steps.values())
    clock = "+ is the time since the step before" if timed else "there are no timestamps"
    return f"The run has {case.step_count} steps and {state}; {clock}."


def _candidate(letter: str, episode: Episode) -> str:
    spans = [_span(cycle) for cycle in episode.cycles]
    if episode.cycle_count > min(len(spans), _LISTED_CYCLES):
        # Of a long episode only the first and the latest cycles are known.
        spans = [*spans[:-1][:_FIRST_CYCLES], "…", *spans[-1:]]
    facts = [f"{episode.cycle_count} cycles, at steps {', '.join(spans)}"]
    if episode.calls_requested != episode.calls_executed:
        facts.append(f"{episode.calls_requested} calls asked for, {episode.calls_executed} run")
    if episode.elapsed_seconds is not None:
        facts.append(f"{spell_duration(episode.elapsed_seconds)} in all")
    return f"Candidate {letter}: {'; '.join(facts)}."


def _span(cycle: Cycle) -> str:
    start, end = cycle.start_step, cycle.end_step
    return str(end) if start == end else f"{start}-{end}"
