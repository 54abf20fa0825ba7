"""Traces out of files and values, in any supported format, recognised by content.

sources finds the files, opening and rows split each into runs, recognise picks the module in
formats/ that reads a run, and runs gives it its id and columns.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loopjudge.readers.memory import read_value
    from loopjudge.readers.runs import UniqueIds, read_runs, read_source
    from loopjudge.readers.selection import TableOptions
    from loopjudge.readers.sources import Skipped, Source, Unreadable, find_sources

__all__ = [
    "Skipped",
    "Source",
    "TableOptions",
    "UniqueIds",
    "Unreadable",
    "find_sources",
    "read_runs",
    "read_source",
    "read_value",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the live hook can import `steplog` alone.
    for home in ("sources", "selection", "runs", "memory") if name in __all__ else ():
        if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
            return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
