"""Telling which of the files on a command line hold verdicts, and which hold labels."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from loopjudge.agreement.sheets import LABELS_FORMAT
from loopjudge.agreement.table import name_key
from loopjudge.agreement.verdicts import holds_own_rows
from loopjudge.errors import InputError, UsageError
from loopjudge.files.tables import read_records

_SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl")


@contextmanager
def rereadable(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """The paths, with a copy in place of each pipe: a file is looked at before it is read."""
    with ExitStack() as stack:
        copies = {}
        for pipe in filter(Path.is_fifo, dict.fromkeys(paths)):
            copies[pipe] = Path(stack.enter_context(tempfile.TemporaryDirectory()), pipe.name)
            with pipe.open("rb") as source, copies[pipe].open("wb") as copy:
                shutil.copyfileobj(source, copy)
        yield [copies.get(path, path) for path in paths]


def split_inputs(paths: Sequence[Path], labels: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    """The last path holds labels, unless `labels` names some; so does any that names its
    annotators, as the review page's exports do."""
    verdicts, sheets = list(paths), list(labels)
    if not sheets:
        if len(paths) < 2:
            raise UsageError("give the verdicts and then the labels: compare VERDICTS... LABELS")
        sheets.append(verdicts.pop())
        if sheets[0].is_file() and holds_own_rows(sheets[0]) and not holds_own_rows(verdicts[0]):
            raise UsageError(
                f"{sheets[0]} holds verdicts, which come first, with the labels last; "
                "to use it as labels anyway, pass it with --labels"
            )
    for path in verdicts:
        if path.is_dir():
            raise UsageError(f"{path}: is a folder; verdicts are a file from `loopjudge label`")
    annotated = [path for path in verdicts[1:] if _names_annotators(path)]
    return [path for path in verdicts if path not in annotated], find_sheets(annotated + sheets)


def find_sheets(paths: Sequence[Path]) -> list[Path]:
    """A folder stands for the sheets in it."""
    found = []
    for path in paths:
        if not path.is_dir():
            found.append(path)
            continue
        inside = [
            file
            for file in sorted(path.iterdir())
            # Hidden files, and the lock file of a workbook that is open, are not sheets.
            if file.suffix.lower() in _SHEET_SUFFIXES and not file.name.startswith((".", "~$"))
        ]
        inside = [file for file in inside if not holds_own_rows(file)]
        if not inside:
            raise InputError(f"{path}: holds no label sheet ({', '.join(_SHEET_SUFFIXES)})")
        found += inside
    # The same sheet twice would be an annotator who agrees perfectly with another.
    return list({path.resolve(): path for path in found}.values())


def _names_annotators(path: Path) -> bool:
    return any(
        "annotator" in map(name_key, first) or LABELS_FORMAT.fullmatch(str(first.get("format")))
        for first in islice(read_records(path), 1)
    )
