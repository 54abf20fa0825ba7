"""What a judge is given, and what a judge is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from loopjudge.trace import Step
from loopjudge.verdict import Episode, Finding, Verdict


@dataclass(frozen=True)
class Case:
    """A snapshot of a run. It can be pickled, and later steps do not alter it."""

    task: str
    """The first request; live, the current one."""
    step_count: int
    steps: Mapping[int, Step]
    """By number, in order. A finished run has them all. A live one has the latest steps and the
    first cycles of open episodes, with long texts shortened."""
    episodes: list[Episode]
    """What the screen found. Those not below the threshold are nominated."""
    loop_probability: float | None = None
    """The screen's: the highest of any episode that has had enough cycles."""
    live: bool = False
    run_id: str = ""
    drift: list[Finding] | None = None
    """What `find_drift` gives for these steps, if that is known already."""

    @property
    def nominated(self) -> list[Episode]:
        return [episode for episode in self.episodes if not episode.below_threshold]


class Judge(Protocol):
    name: str

    def judge(self, case: Case) -> Verdict:
        """Raises JudgeError when there is no verdict to give."""
