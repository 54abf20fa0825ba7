"""Finding the files to read, and naming them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from loopjudge.errors import InputError
from loopjudge.files.json_text import encodable
from loopjudge.verdict import Row

_EXTENSIONS = frozenset(
    "gz gzip zst bz2 xz json jsonl ndjson traj eval csv tsv xlsx parquet txt log".split()  # noqa: SIM905
)
_NEVER_TRACES = (".git", ".hg", ".venv", "__MACOSX", "__pycache__", ".ipynb_checkpoints")


@dataclass(frozen=True)
class Source:
    """A file to read."""

    path: Path
    name: str
    """The id of its run, unless the run has its own."""
    named: bool
    """The user named this file, rather than a folder that holds it."""


@dataclass(frozen=True)
class Unreadable:
    """A run, or a whole file, that could not be read."""

    id: str
    source: str
    error: str
    """One line: the file, the place and the cause."""
    fatal: bool = False
    """A whole named file failed."""
    columns: dict[str, Any] = field(default_factory=dict)
    """Carried, like a trace's, so that the run still counts in its group."""

    def row(self, judge: str) -> Row:
        return Row(
            id=self.id, source=self.source, error=self.error, judge=judge, columns=self.columns
        )


@dataclass(frozen=True)
class Skipped:
    """A file that is no trace, or a run that the outcomes file does not list."""

    source: str
    reason: str


def _bare_name(path: Path) -> str:
    name = path.name
    while (parts := name.rpartition("."))[0] and parts[2].lower() in _EXTENSIONS:
        name = parts[0]
    return encodable(name)


def _raise(error: OSError) -> None:
    raise InputError(f"{error.filename}: {error.strerror}")


def _files_under(folder: Path) -> Iterator[Path]:
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=_raise, followlinks=True):
        real = os.path.realpath(parent)
        folders[:] = [] if real in seen else sorted(set(folders).difference(_NEVER_TRACES))
        if real not in seen:
            yield from (Path(parent, name) for name in sorted(names))
        seen.add(real)


def find_sources(
    paths: Iterable[str | os.PathLike[str]], *, exclude: Callable[[Source], bool] | None = None
) -> list[Source]:
    """Each file once, sorted by path. Files whose names collide are named by relative path; one
    that is excluded collides with none."""
    found: dict[str, Source] = {}
    roots = []
    for path in map(Path, paths):
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder")
        named = not path.is_dir()
        roots.append(os.path.abspath(path.parent if named else path))
        for file in [path] if named else _files_under(path):
            if (key := os.path.abspath(file)) not in found or named:
                found[key] = Source(file, _bare_name(file), named)
    found = {key: source for key, source in found.items() if not (exclude and exclude(source))}
    by_name = defaultdict(list)
    for key, source in found.items():
        by_name[source.name].append(key)
    for keys in by_name.values():
        for key in keys if len(keys) > 1 else ():
            relative = Path(key).relative_to(os.path.commonpath(roots)).as_posix()
            found[key] = replace(found[key], name=encodable(relative))
    return sorted(found.values(), key=lambda source: source.path)
