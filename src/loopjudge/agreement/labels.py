"""From everybody's votes to one label a run."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import TypeVar

from loopjudge.agreement.ids import KnownIds
from loopjudge.agreement.left_out import LeftOut
from loopjudge.agreement.sheets import Sheet, SheetOptions, Vote, read_sheet
from loopjudge.agreement.vocabulary import Answer
from loopjudge.errors import InputError

T = TypeVar("T", bound=Hashable)


@dataclass(frozen=True)
class Labelled:
    """What the annotators made of a run."""

    id: str
    answer: Answer
    votes: list[Vote]

    @property
    def step(self) -> float | None:
        steps = [vote.step for vote in self.votes if vote.step is not None and vote.answer.is_loop]
        return median(steps) if steps else None


@dataclass(frozen=True)
class Labels:
    sheets: list[Sheet]
    votes: dict[str, list[Vote]]
    """By run, one from each annotator. Ties are here too."""
    runs: dict[str, Labelled]
    left_out: list[LeftOut]
    repeats: int
    """Rows that only said again what the same annotator had said."""

    @property
    def ids(self) -> set[str]:
        """Every run that a sheet mentions."""
        return {*self.votes, *(item.id for item in self.left_out)} - {""}


def read_labels(paths: Sequence[Path], known: KnownIds, options: SheetOptions) -> Labels:
    sheets = [read_sheet(path, known, options) for path in paths]
    if not any(sheet.votes for sheet in sheets):
        raise InputError(f"{', '.join(map(str, paths))}: no run has been given a label")
    cast: dict[tuple[str, str], list[Vote]] = defaultdict(list)
    for sheet in sheets:
        for vote in sheet.votes:
            cast[vote.id, vote.annotator].append(vote)
    voted = {id for id, _ in cast}
    left_out = [
        item
        for sheet in sheets
        for item in sheet.left_out
        if not (item.why == "blank_label" and item.id in voted)
    ]
    votes: dict[str, list[Vote]] = {}
    repeats = 0
    for (id, annotator), own in cast.items():
        answers = dict.fromkeys(str(vote.answer) for vote in own)
        if len(answers) > 1:
            detail = f"{annotator}: {' and '.join(answers)}"
            left_out.append(LeftOut("conflicting_duplicate", id, detail))
        else:
            votes.setdefault(id, []).append(own[-1])
            repeats += len(own) - 1
    runs = {}
    for id, given in votes.items():
        answer = _majority([vote.answer for vote in given])
        detail = ", ".join(f"{vote.annotator}: {vote.answer}" for vote in given)
        if answer is None:
            left_out.append(LeftOut("tie", id, detail))
            continue
        runs[id] = Labelled(id, answer, given)
        if answer.label is None and any(
            vote.answer.label and vote.answer.is_loop == answer.is_loop for vote in given
        ):
            left_out.append(LeftOut("six_way_tie", id, detail))
    return Labels(sheets, votes, runs, left_out, repeats)


def _majority(answers: list[Answer]) -> Answer | None:
    """Loop or not is settled first, so that doom and suspected do not split their vote."""
    is_loop = _commonest(answer.is_loop for answer in answers)
    if is_loop is None:
        return None
    return Answer(is_loop, _commonest(a.label for a in answers if a.label and a.is_loop == is_loop))


def _commonest(values: Iterable[T]) -> T | None:
    top = Counter(values).most_common(2)
    return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None
