"""The judge that needs no model."""

from loopjudge.config import Settings
from loopjudge.judge.case import Case
from loopjudge.judge.findings import loop_findings
from loopjudge.screen.drift import find_drift
from loopjudge.verdict import Verdict


class RulesJudge:
    """Gives the verdict that follows from the rules' reading of each episode (see `rulings`)."""

    name = "rules"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def judge(self, case: Case) -> Verdict:
        drift = find_drift(case.task, case.steps, self._settings)
        near_miss = any(episode.label != "progressing" for episode in case.episodes)
        return Verdict.from_episodes(
            case.episodes,
            steps=case.step_count,
            confidence=0.7 if near_miss else 0.9,
            reason="No attempt was repeated often enough without anything new to count as a loop.",
            findings=[*loop_findings(case.episodes, case, self._settings), *drift],
        )
