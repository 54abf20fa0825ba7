"""The whole comparison: files in, figures out."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, get_args

from loopjudge.agreement.annotators import Alpha, krippendorff_alpha
from loopjudge.agreement.cautions import biased_sampling, cautions
from loopjudge.agreement.ids import KnownIds
from loopjudge.agreement.judge_score import JudgeScore, score_judge
from loopjudge.agreement.labels import Labels, read_labels
from loopjudge.agreement.left_out import LeftOut, Why
from loopjudge.agreement.matching import match
from loopjudge.agreement.paired import Difference, paired_difference
from loopjudge.agreement.sheets import Layout, SheetOptions
from loopjudge.agreement.steps import LengthBaseline, length_baseline
from loopjudge.agreement.verdicts import read_verdicts

COMPARISON_SCHEMA = 1


@dataclass(frozen=True)
class Annotators:
    names: list[str]
    loop: Alpha | None
    six_way: Alpha | None


@dataclass(frozen=True)
class Gate:
    judge: str
    figure: str
    minimum: float
    value: float | None
    passed: bool


@dataclass(frozen=True)
class Comparison:
    judges: list[JudgeScore]
    differences: list[Difference]
    """Each later judge against the first."""
    length_baseline: LengthBaseline | None
    annotators: Annotators
    sheets: list[Layout]
    left_out: dict[Why, list[LeftOut]]
    biased_sampling: dict[str, int]
    cautions: list[str]
    gates: list[Gate]

    def to_json(self) -> dict[str, Any]:
        baseline = self.length_baseline
        return {
            "schema": COMPARISON_SCHEMA,
            "loop": asdict(self.judges[0].loop),
            "judges": [judge.to_json() for judge in self.judges],
            "differences": list(map(asdict, self.differences)),
            "length_baseline": baseline and asdict(baseline),
            "annotators": asdict(self.annotators),
            "sheets": list(map(asdict, self.sheets)),
            "left_out": {
                why: {"n": len(items), "runs": [{"id": i.id, "detail": i.detail} for i in items]}
                for why, items in self.left_out.items()
            },
            "biased_sampling": self.biased_sampling,
            "cautions": self.cautions,
            "gates": list(map(asdict, self.gates)),
        }


def compare_files(
    verdict_paths: Sequence[Path],
    label_paths: Sequence[Path],
    options: SheetOptions,
    *,
    target_precision: float,
    minimums: Mapping[str, float],
) -> Comparison:
    """`minimums` is keyed by a figure of loop against not loop, and applies to every judge."""
    files = [read_verdicts(path, options.vocabulary) for path in verdict_paths]
    labels = read_labels(label_paths, KnownIds(id for file in files for id in file.ids), options)
    pairs, left_out = match(files, labels)
    judges = [
        score_judge(name, file, own, target_precision)
        for name, file, own in zip(_names(verdict_paths), files, pairs, strict=True)
    ]
    return Comparison(
        judges=judges,
        differences=[
            paired_difference(
                judge.name,
                judges[0].name,
                [(*a.loops, b.verdict.is_loop) for a, b in zip(own, pairs[0], strict=True)],
            )
            for judge, own in zip(judges[1:], pairs[1:], strict=True)
        ],
        length_baseline=next(filter(None, map(length_baseline, pairs)), None),
        annotators=_annotators(labels),
        sheets=[sheet.layout for sheet in labels.sheets],
        left_out={why: [i for i in left_out if i.why == why] for why in get_args(Why)},
        biased_sampling=biased_sampling(pairs[0]),
        cautions=list(cautions(files, labels, pairs[0])),
        gates=[_gate(judge, *minimum) for judge in judges for minimum in minimums.items()],
    )


def _names(paths: Sequence[Path]) -> list[str]:
    """The shortest names that tell the files apart."""
    for names in ([path.name for path in paths], [str(path) for path in paths]):
        if len(set(names)) == len(names):
            return names
    return [f"{path} ({place})" for place, path in enumerate(paths, start=1)]


def _annotators(labels: Labels) -> Annotators:
    runs = list(labels.votes.values())
    return Annotators(
        names=sorted({vote.annotator for votes in runs for vote in votes}),
        loop=krippendorff_alpha([vote.answer.is_loop for vote in votes] for votes in runs),
        six_way=krippendorff_alpha(
            [vote.answer.label for vote in votes if vote.answer.label] for votes in runs
        ),
    )


def _gate(judge: JudgeScore, figure: str, minimum: float) -> Gate:
    value = getattr(judge.loop, figure)
    return Gate(judge.name, figure, minimum, value, passed=value is not None and value >= minimum)
