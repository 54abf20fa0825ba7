"""Reading a file of verdicts: loopjudge's own rows, or anybody's ids and labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from loopjudge.agreement.left_out import LeftOut
from loopjudge.agreement.table import Table, quoted
from loopjudge.agreement.vocabulary import STANDARD, Answer, Vocabulary
from loopjudge.errors import InputError
from loopjudge.files.tables import read_records
from loopjudge.rowfiles import read_rows
from loopjudge.safe_text import excerpt
from loopjudge.verdict import Row


@dataclass(frozen=True)
class Judged:
    answer: Answer
    row: Row
    """Everything but the label, which is `answer`, since it may be a plain yes or no."""


@dataclass(frozen=True)
class Verdicts:
    path: Path
    rows: list[Row]
    runs: dict[str, Judged]
    left_out: list[LeftOut]

    @property
    def ids(self) -> set[str]:
        return {row.id for row in self.rows} - {""}


def holds_own_rows(path: Path) -> bool:
    return any({"schema", "id", "judge"} <= set(first) for first in islice(read_records(path), 1))


def read_verdicts(path: Path, vocabulary: Vocabulary = STANDARD) -> Verdicts:
    found: list[tuple[Row, str]]
    if holds_own_rows(path):
        found = [(row, row.label or "") for row in read_rows(path)]
    else:
        found = list(_foreign_rows(Table.read(path)))
    given: dict[str, dict[Answer, Row]] = {}
    unusable = []
    for place, (row, text) in enumerate(found, start=1):
        if not row.id:
            unusable.append(LeftOut("missing_id", "", f"data row {place} of {path.name}"))
        elif not text:
            detail = f"{path.name}: {excerpt(row.error or 'no label')}"
            unusable.append(LeftOut("judge_failed", row.id, detail))
        elif answer := STANDARD.read(text) or vocabulary.read(text):
            given.setdefault(row.id, {})[answer] = row
        else:
            detail = f"'{excerpt(text, 40)}' in {path.name}"
            unusable.append(LeftOut("unknown_label", row.id, detail))
    # A failure that a later attempt made good is no longer one.
    left_out = [item for item in unusable if item.why != "judge_failed" or item.id not in given]
    runs = {}
    for id, answers in given.items():
        if len(answers) == 1:
            runs[id] = Judged(*answers.popitem())
        else:
            detail = f"{path.name}: {' and '.join(map(str, answers))}"
            left_out.append(LeftOut("conflicting_duplicate", id, detail))
    return Verdicts(path, [row for row, _ in found], runs, left_out)


def _foreign_rows(table: Table) -> Iterator[tuple[Row, str]]:
    ids, labels = table.find("id", "run id"), table.find("label", "verdict")
    if ids is None or labels is None:
        raise InputError(
            f"{table.path}: verdicts need the columns id and label, but it has "
            f"{quoted(table.columns)}; the verdicts come first, and the labels last"
        )
    texts = {name: table.cells(table.find(name)) for name in _TEXTS}
    numbers = {name: table.cells(table.find(name)) for name in _NUMBERS}
    few_shot = table.cells(table.find("few_shot"))
    for index, id in enumerate(table.columns[ids]):
        fields: dict[str, object] = {name: cells[index] for name, cells in texts.items()}
        fields |= {"id": id, "judge_cost": None}
        fields |= {
            name: _number(cells[index], name, f"{table.path}: run '{excerpt(id, 60)}'")
            for name, cells in numbers.items()
            if cells[index]
        }
        answer = STANDARD.read(few_shot[index])
        fields["few_shot"] = answer is not None and answer.is_loop
        yield Row.model_validate(fields), table.columns[labels][index]


_TEXTS = ("source", "judge", "reason", "error")
_NUMBERS = {"confidence": 1, "judge_cost": 1e9, "steps": 1e9, "detected_step": 1e9}


def _number(text: str, name: str, where: str) -> float:
    try:
        number = float(text.replace(",", ".") if name == "confidence" else text)
    except ValueError:
        number = -1
    if not 0 <= number <= _NUMBERS[name]:
        wanted = "a number from 0 to 1" if name == "confidence" else "a number, 0 or more"
        raise InputError(f"{where}: {name} must be {wanted}, not '{excerpt(text, 40)}'")
    return round(number) if "step" in name else number
