"""The rows of an Excel workbook."""

import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.headers import names_an_id, width
from loopjudge.files.json_text import plain
from loopjudge.files.limits import MAX_RECORDS, MAX_RUN_SIZE, too_large

_ROWS_TRIED = 50


def is_workbook(archive: zipfile.ZipFile) -> bool:
    return "xl/workbook.xml" in archive.namelist()


def _cell_text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(plain(value))


def _rows(sheet: Any, most: int | None = None) -> Iterator[list[str]]:
    for row in sheet.iter_rows(max_row=most, values_only=True):
        yield [_cell_text(cell) for cell in row[:MAX_RECORDS]]


def _likeness_to_a_table(sheet: Any) -> tuple[bool, int]:
    rows = [row for row in _rows(sheet, _ROWS_TRIED) if width(row) > 1]
    return any(map(names_an_id, rows)), min(len(rows), 2)


def workbook_rows(archive: zipfile.ZipFile) -> Iterator[list[str]]:
    """The rows of the first visible sheet with an id column, else of the first with a table."""
    if sum(member.file_size for member in archive.infolist()) > MAX_RUN_SIZE:
        raise too_large()
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(archive.fp, read_only=True, data_only=True)
        sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        for sheet in sheets:
            sheet.reset_dimensions()  # some programs record a wrong size
        yield from _rows(max(sheets, key=_likeness_to_a_table))
    except Exception as error:  # openpyxl lets through whatever its parsers raise
        raise InputError(f"the workbook is damaged ({error})") from None
