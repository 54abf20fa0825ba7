"""Every figure about one file of verdicts."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from loopjudge.agreement.confidence import Calibration, Threshold, calibrate, choose_threshold
from loopjudge.agreement.matching import Pair
from loopjudge.agreement.scores import LoopScore, SixWayScore, score_loops, score_six_ways
from loopjudge.agreement.steps import Delay, detection_delay
from loopjudge.agreement.verdicts import Verdicts


@dataclass(frozen=True)
class JudgeScore:
    name: str
    file: str
    judge: str
    runs: int
    """In the file, scored or not. `cost` and `cached` cover the same runs."""
    cost: float | None
    cached: int
    loop: LoopScore
    six_way: SixWayScore | None
    calibration: Calibration | None
    threshold: Threshold | None
    delay: Delay | None
    disagreements: list[Pair]
    """Most confident first."""

    def to_json(self) -> dict[str, Any]:
        disagreements = [
            {
                "id": pair.row.id,
                "label": str(pair.labelled.answer),
                "verdict": str(pair.verdict),
                "confidence": pair.row.confidence,
                "reason": pair.row.reason,
                "source": pair.row.source,
            }
            for pair in self.disagreements
        ]
        return asdict(replace(self, disagreements=[])) | {"disagreements": disagreements}


def score_judge(
    name: str, file: Verdicts, pairs: list[Pair], target_precision: float
) -> JudgeScore:
    six_way = [
        (label, verdict)
        for pair in pairs
        if (label := pair.labelled.answer.label) and (verdict := pair.verdict.label)
    ]
    # A failed call has no price either, but that does not make the rest unknown.
    costs = [row.judge_cost for row in file.rows if row.judge_cost is not None or not row.error]
    return JudgeScore(
        name=name,
        file=str(file.path),
        judge=", ".join(sorted({row.judge for row in file.rows if row.judge and not row.error})),
        runs=len(file.rows),
        cost=None if None in costs else sum(filter(None, costs), 0.0),
        cached=sum(row.cached for row in file.rows),
        loop=score_loops(pair.loops for pair in pairs),
        six_way=score_six_ways(six_way) if six_way else None,
        calibration=calibrate(pairs),
        threshold=choose_threshold(pairs, target_precision),
        delay=detection_delay(pairs),
        disagreements=sorted(
            (pair for pair in pairs if not pair.agrees),
            key=lambda pair: (-(pair.row.confidence or 0), pair.agrees_on_loop),
        ),
    )
