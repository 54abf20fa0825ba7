"""From a file on disk to its rows."""

from collections.abc import Iterator
from pathlib import Path

from loopjudge.errors import InputError
from loopjudge.files.streams import open_bytes, was_cut
from loopjudge.files.tables import binary_records, is_binary_table, text_records, text_window
from loopjudge.readers.rows import Row, find_rows


def rows_of(path: Path, column: str | None) -> Iterator[Row]:
    with open_bytes(path) as stream:
        binary = is_binary_table(stream)
        records = binary_records(stream) if binary else text_records(text_window(stream))
        yield from find_rows(records, column)
        if was_cut(stream):
            raise InputError("the compressed file is cut short")
