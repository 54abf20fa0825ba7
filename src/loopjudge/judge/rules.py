"""The judge that needs no model."""

from loopjudge.config import Settings
from loopjudge.judge.case import Case
from loopjudge.verdict import Verdict


class RulesJudge:
    name = "rules"

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def judge(self, case: Case) -> Verdict:
        return Verdict.from_episodes(
            case.episodes,
            steps=case.step_count,
            confidence=0.9,
            reason="No attempt was repeated often enough to count.",
        )
