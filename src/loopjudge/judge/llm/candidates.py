"""Which of the screen's episodes are put to the model."""

from loopjudge.judge.case import Case
from loopjudge.verdict import Episode

_MOST = 6
_TOKENS_EACH = 650


def in_question(case: Case) -> list[Episode]:
    """Live, an episode that has ended says nothing about what to do now."""
    if case.live:
        return [episode for episode in case.episodes if episode.ending == "ongoing"]
    return case.nominated


def choose_candidates(case: Case, budget: int) -> list[Episode]:
    """The most serious that the budget has room for, in the run's order."""
    episodes = in_question(case)
    # The first loop sets the run's start_step and detected_step, however short it is.
    first_loop = min((e.start_step for e in episodes if e.is_loop), default=None)
    episodes = sorted(
        episodes,
        key=lambda e: (
            e.below_threshold,
            not e.is_loop,
            -(e.loop_probability or 0),
            -e.cycle_count,
        ),
    )
    episodes[1:] = sorted(episodes[1:], key=lambda e: e.start_step != first_loop)
    room = min(max(budget // _TOKENS_EACH, 1), _MOST)
    return sorted(episodes[:room], key=lambda e: (e.start_step, e.id))
