"""Setting each run's verdict beside its label."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import get_args

from loopjudge.agreement.labels import Labelled, Labels
from loopjudge.agreement.left_out import LeftOut, Why
from loopjudge.agreement.table import quoted
from loopjudge.agreement.verdicts import Verdicts
from loopjudge.agreement.vocabulary import Answer
from loopjudge.errors import InputError
from loopjudge.verdict import Row


@dataclass(frozen=True)
class Pair:
    labelled: Labelled
    verdict: Answer
    row: Row

    @property
    def loops(self) -> tuple[bool, bool]:
        """Whether the run is a loop by its label, and by its verdict."""
        return self.labelled.answer.is_loop, self.verdict.is_loop

    @property
    def agrees_on_loop(self) -> bool:
        return self.labelled.answer.is_loop == self.verdict.is_loop

    @property
    def agrees(self) -> bool:
        """As far as both sides go: a plain yes agrees with either kind of loop."""
        label, verdict = self.labelled.answer.label, self.verdict.label
        return self.agrees_on_loop and (label is None or verdict is None or label == verdict)


def match(files: Sequence[Verdicts], labels: Labels) -> tuple[list[list[Pair]], list[LeftOut]]:
    """Each file's pairs, in order of id. Every file is scored on the same runs."""
    labelled_ids = labels.ids
    for file in files:
        if not file.ids & labelled_ids:
            raise InputError(_no_overlap(file, labels))
    examples = {row.id for file in files for row in file.rows if row.few_shot}
    ids = sorted(set(labels.runs).intersection(*(file.runs for file in files)) - examples)
    left_out = [*labels.left_out, *(item for file in files for item in file.left_out)]
    left_out += [LeftOut("few_shot", id) for id in sorted(examples)]
    judged = [file.ids for file in files]
    for id in sorted(labelled_ids):
        if lacking := [f.path.name for f, has in zip(files, judged, strict=True) if id not in has]:
            detail = f"not in {', '.join(lacking)}" if len(files) > 1 else ""
            left_out.append(LeftOut("no_verdict", id, detail))
    with_verdict = {id for file in files for id in file.runs}
    left_out += [LeftOut("no_label", id) for id in sorted(with_verdict - labelled_ids - examples)]
    left_out.sort(key=lambda item: get_args(Why).index(item.why))
    if not ids:
        raise InputError(f"no run has both a usable label and a verdict: {_reasons(left_out)}")
    pairs = [
        [Pair(labels.runs[id], file.runs[id].answer, file.runs[id].row) for id in ids]
        for file in files
    ]
    return pairs, left_out


def _no_overlap(file: Verdicts, labels: Labels) -> str:
    columns = quoted(dict.fromkeys(sheet.layout.id_column for sheet in labels.sheets))
    return (
        f"no overlap between the ids in {file.path} ({quoted(sorted(file.ids), 3)}) and those in "
        f"the labels' column {columns} ({quoted(sorted(labels.ids), 3)}); "
        "--id-column chooses another column"
    )


def _reasons(left_out: list[LeftOut]) -> str:
    groups: dict[str, list[LeftOut]] = {}
    for item in left_out:
        groups.setdefault(item.why.replace("_", " "), []).append(item)
    return "; ".join(
        f"{why}: {len(items)} (such as {f'{items[0].id} {items[0].detail}'.strip()})"
        for why, items in groups.items()
    )
