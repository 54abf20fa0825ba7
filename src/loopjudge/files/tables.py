"""Tables in any usual container, recognised by content and read a row at a time."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.archives import open_zip
from loopjudge.files.delimited import delimited_rows
from loopjudge.files.headers import header_index, width
from loopjudge.files.json_stream import ROW_KEYS, json_records
from loopjudge.files.keyed_tables import keyed_rows
from loopjudge.files.limits import IdleRows
from loopjudge.files.parquet import parquet_rows
from loopjudge.files.record import Record
from loopjudge.files.streams import BLOCK, CUT_SHORT, Stream, naming, open_bytes, seekable, was_cut
from loopjudge.files.text import NotTextError, decode
from loopjudge.files.window import TextWindow, plain_newlines
from loopjudge.files.workbooks import is_workbook, workbook_rows

ZIP_MAGIC = b"PK\x03\x04"
_PARQUET_MAGIC = b"PAR1"
_OLD_EXCEL_MAGIC = b"\xd0\xcf\x11\xe0"
_HEADER_WITHIN = 30
_JSON_START = re.compile(
    r"[\s\ufeff]*+(?P<comments>(?:(?:\#|//)[^\n]*+\s*+)*+)"
    # Templates and log lines open with brackets too: "{% if", "[12:00] started".
    r"""(?:\{(?![{%\#\\])|\[\s*+(?:[\[\]{"]|\Z|[-+.,\deE\s]++\]?\s*+\Z))"""
)


def is_binary_table(stream: Stream) -> bool:
    return stream.peek(4)[:4] in (ZIP_MAGIC, _PARQUET_MAGIC, _OLD_EXCEL_MAGIC)


def text_window(stream: Stream) -> TextWindow:
    window = TextWindow(plain_newlines(decode(stream)))
    window.fill(BLOCK // 4)
    return window


def holds_json(window: TextWindow) -> bool:
    """Whether JSON comes next. If so, comment lines before it are passed over."""
    if not window.text[window.position : window.position + BLOCK // 4].strip():
        window.skip_space()
    if start := _JSON_START.match(window.text, window.position):
        window.take(start.end("comments"))
    return start is not None


def _sheet_rows(stream: Stream) -> Iterator[list[str]]:
    if stream.peek(4).startswith(_OLD_EXCEL_MAGIC):
        raise NotTextError("an old or password-protected Office file: save it as .xlsx or CSV")
    if stream.peek(4).startswith(_PARQUET_MAGIC):
        raise InputError("a Parquet file, where CSV or a workbook was expected")
    with open_zip(seekable(stream)) as archive:
        if not is_workbook(archive):
            raise NotTextError("a zip archive that is not an Excel workbook: unpack it first")
        yield from workbook_rows(archive)


def _under_header(rows: Iterator[list[str]]) -> Iterator[Record]:
    numbered = ((number, row) for number, row in enumerate(rows, 1) if width(row))
    head: list[tuple[int, list[str]]] = []
    for number, row in islice(numbered, _HEADER_WITHIN):
        head.append((number, row))
        if sum(map(len, row)) > BLOCK:
            break
    if not head:
        return
    start = header_index([row for _, row in head])
    names = [name.strip() for name in head[start][1]]
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"row {head[start][0]}: two columns are named '{twice[0][:80]}'")
    headers = IdleRows()
    for number, row in chain(head[start + 1 :], numbered):
        headers.count(is_header := [cell.strip() for cell in row] == names)
        if width(row[len(names) :]):
            fault = f"row {number}: {len(row)} cells under a header of {len(names)}"
            yield Record(None, f"row {number}", fault=f"{fault}; is a quote missing?")
        elif not is_header:  # joined files repeat the header
            cells = zip(names, chain(row, [""] * len(names)), strict=False)
            yield Record({name: cell for name, cell in cells if name}, f"row {number}")


def binary_records(stream: Stream) -> Iterator[Record]:
    if stream.peek(4).startswith(_PARQUET_MAGIC):
        return (Record(row, f"row {n}") for n, row in enumerate(parquet_rows(seekable(stream)), 1))
    return _under_header(_sheet_rows(stream))


def sheet_records(window: TextWindow) -> Iterator[Record]:
    return _under_header(delimited_rows(window))


def _records(stream: Stream) -> Iterator[Record]:
    if is_binary_table(stream):
        return binary_records(stream)
    window = text_window(stream)
    return json_records(window) if holds_json(window) else sheet_records(window)


def wrapped_rows(document: Any) -> list[Any] | None:
    """The rows of a document such as {"results": [...]} or {"run-1": {...}, "run-2": {...}}."""
    if not isinstance(document, dict):
        return None
    if keyed := keyed_rows(document):
        return keyed
    for key in ROW_KEYS:
        rows = document.get(key)
        if isinstance(rows, list) and rows and isinstance(rows[0], dict | list):
            return rows
    return None


def _is_one_row(document: dict[str, Any]) -> bool:
    return "id" in document and not isinstance(document["id"], dict)


def read_records(path: Path) -> Iterator[dict[str, Any]]:
    """The rows of a JSONL, JSON, CSV, Excel or Parquet table, by column name."""
    with naming(path), open_bytes(path) as stream:
        records = _records(stream)
        head = list(islice(records, 2))
        rows = wrapped_rows(head[0].value) if len(head) == 1 else None
        if rows and not _is_one_row(head[0].value):
            head = [Record(row, f"row {number}") for number, row in enumerate(rows, 1)]
        for record in chain(head, records):
            if record.fault:
                raise InputError(record.fault)
            if not isinstance(record.value, dict):
                raise InputError(f"{record.place}: expected an object with named columns")
            yield record.value
        if was_cut(stream):
            raise InputError(CUT_SHORT)
