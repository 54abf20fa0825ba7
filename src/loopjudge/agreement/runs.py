"""Finding the trace behind a row of verdicts."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from loopjudge.readers import Source, TableOptions, find_sources, read_source
from loopjudge.readers.selection import ID_SEPARATOR
from loopjudge.trace import Trace
from loopjudge.verdict import Row


def find_runs(
    rows: Sequence[Row], paths: Sequence[Path], options: TableOptions, *, beside: Path
) -> dict[str, Trace]:
    """By id. Looks in `paths`, then in each row's `source`, which is tried from the current
    folder and from that of the file `beside`. A run that has changed in length is not found."""
    wanted = {row.id: row for row in rows}
    found: dict[str, Trace] = {}
    # Most folders have a file a run, so files named after a wanted run are read first.
    for source in sorted(find_sources(paths), key=lambda source: source.name not in wanted):
        if len(found) == len(wanted):
            break
        for trace in _traces(source, options):
            if trace.id in wanted and _fits(trace, wanted[trace.id]):
                found.setdefault(trace.id, trace)
    places: dict[Path, dict[str, Row]] = {}
    for row in rows:
        if row.id not in found and (place := _place(row.source, beside.parent)):
            places.setdefault(place[0], {})[place[1]] = row
    for path, by_place in places.items():
        found |= _rows_of_file(path, by_place, options)
    return found


def _rows_of_file(path: Path, by_place: dict[str, Row], options: TableOptions) -> dict[str, Trace]:
    wanted = {row.id: row for row in by_place.values()}
    found = {}
    for trace in _traces(Source(path, "", named=False), options):
        # Its own id tells a run best. A run without one is named after its place in the file.
        place = trace.source.removeprefix(str(path))
        has_own_id = trace.id != place
        row = wanted.get(trace.id) if has_own_id else None
        if row is None and (not has_own_id or _took_id_from_columns(by_place.get(place))):
            row = by_place.get(place)
        if row and _fits(trace, row):
            found[row.id] = trace
        if len(found) == len(wanted):
            break
    return found


def _took_id_from_columns(row: Row | None) -> bool:
    return row is not None and ID_SEPARATOR in row.id


def _traces(source: Source, options: TableOptions) -> Iterator[Trace]:
    return (run for run in read_source(source, options) if isinstance(run, Trace))


def _fits(trace: Trace, row: Row) -> bool:
    return row.steps in (0, len(trace.steps))


def _place(source: str, folder: Path) -> tuple[Path, str] | None:
    """The file in `runs.jsonl#12`, and the rest. A file's own name may hold a # too."""
    parts = source.rsplit("#", 2)
    for kept in range(len(parts), 0, -1):
        name = "#".join(parts[:kept])
        for path in (Path(name), folder / name):
            if os.path.isfile(path):
                return path, source[len(name) :]
    return None
