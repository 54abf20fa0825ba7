"""Flags for eval tables, which every command that reads traces shares."""

from pathlib import Path
from typing import Annotated

import typer

from loopjudge.readers import TableOptions
from loopjudge.readers.selection import Selection


def _option(flag: str, metavar: str, text: str) -> object:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel="Eval tables")


TraceColumn = Annotated[
    str | None, _option("--trace-column", "NAME", "The column with the trace. Default: found.")
]
IdColumn = Annotated[
    list[str] | None, _option("--id-column", "NAME,...", "The columns that identify a run.")
]
Where = Annotated[
    str | None, _option("--where", "FILTER", "Read only matching rows, as in 'reward == 0'.")
]
Outcomes = Annotated[
    Path | None, _option("--outcomes", "FILE", "A table of further columns, joined on the id.")
]
Carry = Annotated[
    list[str] | None, _option("--carry", "NAME,...", "Columns to copy to the output.")
]


def split_names(flags: list[str] | None) -> tuple[str, ...]:
    """The names in a repeatable flag of comma-separated lists, each once."""
    names = (name.strip() for flag in flags or [] for name in flag.split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def table_options(
    trace_column: str | None = None,
    id_column: list[str] | None = None,
    where: str | None = None,
    outcomes: Path | None = None,
    carry: list[str] | None = None,
) -> TableOptions:
    options = TableOptions(
        trace_column, split_names(id_column), where, outcomes, split_names(carry)
    )
    Selection(options)  # a bad filter or outcomes file fails now, before any work
    return options
