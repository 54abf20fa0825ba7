"""Reading one label sheet into votes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from loopjudge.agreement.columns import find_id_column, find_label_columns, holds_labels
from loopjudge.agreement.ids import KnownIds
from loopjudge.agreement.left_out import LeftOut
from loopjudge.agreement.table import Table, quoted
from loopjudge.agreement.vocabulary import NO, STANDARD, Answer, Vocabulary, without_decimals
from loopjudge.errors import InputError
from loopjudge.readers.selection import ID_SEPARATOR
from loopjudge.safe_text import excerpt

LABELS_VERSION = 1
LABELS_FORMAT = re.compile(r"loopjudge-labels/(\d{1,9})")

_ANNOTATOR_NAMES = [
    f"{role}{suffix}"
    for role in ("annotator", "rater", "labeler", "labeller", "reviewer", "coder", "worker")
    for suffix in ("", " id", " name")
] + ["labelled by", "labeled by", "annotated by", "reviewed by", "person", "who", "author"]
# The step by which the loop was plain is the fairer measure, so it comes before its start.
_STEP_NAMES = (
    "fifth cycle step",
    "detected step",
    "detection step",
    "loop step",
    "loop start step",
    "loop start",
    "start step",
    "onset step",
    "step",
)


@dataclass(frozen=True)
class SheetOptions:
    id_column: str | None = None
    label_columns: Sequence[str] = ()
    annotator_column: str | None = None
    step_column: str | None = None
    vocabulary: Vocabulary = STANDARD


@dataclass(frozen=True)
class Layout:
    """The columns that were used."""

    file: str
    id_column: str
    label_columns: list[str]
    annotator_column: str | None
    step_column: str | None
    unused_columns: list[str]
    """Others that could have been read as labels."""


@dataclass(frozen=True)
class Vote:
    """One annotator's label for one run."""

    id: str
    annotator: str
    answer: Answer
    note: str = ""
    step: int | None = None
    sampling: str = ""
    saw_verdict: bool = False
    unsure: bool = False


@dataclass
class Sheet:
    layout: Layout
    votes: list[Vote] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    unreadable_steps: list[str] = field(default_factory=list)
    """The runs whose step is filled in, but not with a number."""


def read_sheet(path: Path, known: KnownIds, options: SheetOptions) -> Sheet:
    table = Table.read(path)
    _check_version(table)
    if options.id_column and options.id_column not in table.columns and "," in options.id_column:
        table.columns[options.id_column] = _joined_ids(table, options.id_column.split(","))
    layout = _find_layout(table, known, options)
    sheet = Sheet(layout)
    unknown = []
    for place, (id, row) in enumerate(_rows(table, layout, known), start=1):
        if not id:
            sheet.left_out.append(LeftOut("missing_id", "", f"data row {place} of {path.name}"))
            continue
        step = without_decimals(row["step"])
        is_number = step.isdecimal() and len(step) < 10
        if step and not is_number:
            sheet.unreadable_steps.append(id)
        cells = {name: table.columns[name][place - 1] for name in layout.label_columns}
        if not any(cells.values()):
            sheet.left_out.append(LeftOut("blank_label", id))
        for column, cell in cells.items():
            if answer := options.vocabulary.read(cell):
                vote = Vote(
                    id=id,
                    annotator=column if len(cells) > 1 else row["annotator"] or str(path),
                    answer=answer,
                    note=row["note"],
                    step=int(step) if is_number else None,
                    sampling=row["sampling"].casefold(),
                    saw_verdict=STANDARD.read(row["saw_verdict"]) not in (None, NO),
                    unsure=STANDARD.read(row["sure"]) == NO,
                )
                sheet.votes.append(vote)
            elif cell:
                unknown.append(cell)
                detail = f"'{excerpt(cell, 40)}' in {path.name}"
                sheet.left_out.append(LeftOut("unknown_label", id, detail))
    if unknown and not sheet.votes:
        raise InputError(
            f"{path}: no label in {quoted(layout.label_columns)} is known: found "
            f"{quoted(dict.fromkeys(unknown))}; translate them, as in "
            f"--map '{excerpt(unknown[0], 40)}=yes', or choose another --label-column"
        )
    return sheet


def _rows(table: Table, layout: Layout, known: KnownIds) -> Iterator[tuple[str, dict[str, str]]]:
    names = {
        "annotator": layout.annotator_column,
        "step": layout.step_column,
        "note": table.find("note", "notes", "why", "comment", "comments", "reason", "rationale"),
        "sampling": table.find("sampling"),
        "saw_verdict": table.find("saw verdict"),
        "sure": table.find("sure"),
    }
    columns = {role: table.cells(name) for role, name in names.items()}
    runs = known.resolve(table.filled(layout.id_column))
    for index, written in enumerate(table.columns[layout.id_column]):
        yield runs.get(written, ""), {role: cells[index] for role, cells in columns.items()}


def _joined_ids(table: Table, names: list[str]) -> list[str]:
    """Ids that span several columns, joined as `label --id-column` joins them."""
    columns = (table.columns[table.named(name, "--id-column")] for name in names)
    return [
        ID_SEPARATOR.join(map(without_decimals, parts)) if all(parts) else ""
        for parts in zip(*columns, strict=True)
    ]


def _find_layout(table: Table, known: KnownIds, options: SheetOptions) -> Layout:
    vocabulary = options.vocabulary
    labels = [table.named(name, "--label-column") for name in options.label_columns]
    step = table.find(*_STEP_NAMES)
    if options.step_column:
        step = table.named(options.step_column, "--step-column")
    annotator = table.find(*_ANNOTATOR_NAMES)
    if options.annotator_column:
        annotator = table.named(options.annotator_column, "--annotator-column")
    elif annotator and (annotator in labels or _is_wide(table, annotator, vocabulary)):
        annotator = None
    taken = [step, annotator, *labels]
    if options.id_column:
        id = table.named(options.id_column, "--id-column")
    else:
        id = find_id_column(table, known, taken)
    taken += [id, table.find("saw verdict")]
    labels = labels or find_label_columns(table, vocabulary, taken, one=annotator is not None)
    unused = [name for name in table.columns if name not in taken + labels]
    unused = [name for name in unused if holds_labels(table, name, vocabulary)]
    return Layout(str(table.path), id, labels, annotator, step, unused)


def _is_wide(table: Table, annotator: str, vocabulary: Vocabulary) -> bool:
    """Whether a column such as `reviewer` holds that person's labels, and not people's names."""
    # Annotators are also numbered, or go by an initial, and 1 and N read as labels.
    return holds_labels(table, annotator, vocabulary) and any(
        len(cell) > 1 for cell in table.filled(annotator)
    )


def _check_version(table: Table) -> None:
    for cell in set(table.cells(table.find("format"))):
        if (match := LABELS_FORMAT.fullmatch(cell)) and int(match[1]) > LABELS_VERSION:
            raise InputError(
                f"{table.path}: is in the format {cell}, and this loopjudge reads up to version "
                f"{LABELS_VERSION}; upgrade loopjudge"
            )
