"""From a file on disk to its rows, by what the file holds."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path, PurePath

from loopjudge.errors import InputError
from loopjudge.files.archives import open_zip
from loopjudge.files.json_stream import json_records
from loopjudge.files.limits import LimitError
from loopjudge.files.record import Record
from loopjudge.files.streams import CUT_SHORT, Stream, open_bytes, seekable, was_cut
from loopjudge.files.tables import (
    ZIP_MAGIC,
    binary_records,
    holds_json,
    is_binary_table,
    sheet_records,
    text_window,
)
from loopjudge.files.text import NotTextError
from loopjudge.files.window import TextWindow
from loopjudge.readers.columns import is_broken_run
from loopjudge.readers.formats import inspect_log, react
from loopjudge.readers.rows import NotATraceError, Row, find_rows, holds_run, table_rows

_COMPRESSED = {".gz", ".zst", ".bz2", ".xz"}
_TRACE_SUFFIXES = {".json", ".jsonl", ".ndjson", ".traj", ".eval"}
_PROSE_SUFFIXES = {".md", ".rst", ".py", ".ipynb", ".yaml", ".yml", ".toml", ".j2", ".html"}


def _to_the_end(records: Iterator[Record], stream: Stream) -> Iterator[Record]:
    record = None
    for record in records:
        yield record
    if was_cut(stream) and not (record and record.cut):
        yield Record(None, "", fault=CUT_SHORT, cut=True)


def _is_table_of_runs(window: TextWindow, column: str | None) -> bool:
    """A CSV file with ReAct text in its cells has the same lines as a bare transcript."""
    sample = TextWindow(iter([window.text[window.position :]]))
    with suppress(InputError):
        return any(holds_run(row.value, column) for row in islice(sheet_records(sample), 20))
    return False


def _sheet_rows(records: Iterator[Record], column: str | None) -> Iterator[Row]:
    """Any text can be read as CSV, so a fault counts only once a row looks like a run."""
    meant_as_runs = False

    def watched() -> Iterator[Record]:
        nonlocal meant_as_runs
        for record in records:
            meant_as_runs = meant_as_runs or is_broken_run(record.value, column)
            yield record

    rows = find_rows(watched(), column)
    try:
        yield next(rows)
    except (LimitError, NotATraceError):
        raise
    except InputError as error:
        if meant_as_runs:
            raise
        raise NotATraceError(f"not a trace in a known format ({error})") from None
    yield from rows


def _plain_text_rows(
    window: TextWindow, stream: Stream, column: str | None, prose: bool
) -> Iterator[Row]:
    if not window.available:
        raise NotATraceError(CUT_SHORT if was_cut(stream) else "the file is empty")
    if not prose and react.is_text(window.text) and not _is_table_of_runs(window, column):
        text = window.rest()
        yield Row(partial(react.read, text), warnings=[CUT_SHORT] if was_cut(stream) else [])
    else:
        yield from _sheet_rows(_to_the_end(sheet_records(window), stream), column)


def _binary_rows(stream: Stream, column: str | None) -> Iterator[Row]:
    if stream.peek(4).startswith(ZIP_MAGIC):
        with open_zip(stream) as archive:
            if inspect_log.is_archive(archive):
                yield from table_rows(inspect_log.archive_samples(archive), None)
                return
        stream.seek(0)
    yield from find_rows(binary_records(stream), column)


def rows_of(path: Path, column: str | None, named: bool) -> Iterator[Row]:
    """The name never picks the format. It only tells a broken trace from a stray file."""
    name = PurePath(path.stem if path.suffix.lower() in _COMPRESSED else path.name)
    suffix, is_json = name.suffix.lower(), False
    try:
        with open_bytes(path) as stream:
            if is_binary_table(stream):
                yield from _binary_rows(seekable(stream), column)
            elif is_json := holds_json(window := text_window(stream)):
                records = json_records(window, is_row=partial(holds_run, column=column))
                yield from find_rows(_to_the_end(records, stream), column)
            else:
                prose = not named and suffix in _PROSE_SUFFIXES
                yield from _plain_text_rows(window, stream, column, prose)
    except (NotTextError, NotATraceError) as error:
        # macOS leaves a "._" file beside each one that it copies.
        if is_json or suffix not in _TRACE_SUFFIXES or path.name.startswith("._"):
            raise NotATraceError(str(error)) from None
        is_text = str(error).startswith("not a trace")
        raise InputError(
            "line 1: not JSON, nor a trace in another format" if is_text else str(error)
        ) from None
