"""The flags that say how to read a label sheet, shared by `compare` and `examples`."""

from typing import Annotated

import typer

from loopjudge.agreement.sheets import SheetOptions
from loopjudge.agreement.vocabulary import Vocabulary

_PANEL = "Reading the labels"

SheetId = Annotated[
    str | None,
    typer.Option("--id-column", metavar="NAME", help="Holds run ids.", rich_help_panel=_PANEL),
]
LabelColumn = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME", help="Holds labels. Repeat for each annotator.", rich_help_panel=_PANEL
    ),
]
AnnotatorColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Says who gave each label.", rich_help_panel=_PANEL),
]
StepColumn = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The step to measure delay from.", rich_help_panel=_PANEL),
]
Map = Annotated[
    list[str] | None,
    typer.Option(
        "--map",
        metavar="THEIRS=OURS",
        help="Translate a label, as in stuck=yes. Repeatable.",
        rich_help_panel=_PANEL,
    ),
]


def sheet_options(
    id_column: str | None,
    label_columns: list[str] | None,
    annotator_column: str | None,
    step_column: str | None,
    mappings: list[str] | None,
) -> SheetOptions:
    vocabulary = Vocabulary(mappings or [])
    return SheetOptions(id_column, label_columns or (), annotator_column, step_column, vocabulary)
