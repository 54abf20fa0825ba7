"""What the commands in this folder share."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from loopjudge.cli.options import EXIT_USAGE
from loopjudge.errors import LoopjudgeError
from loopjudge.safe_text import printable

DataFolder = Annotated[
    Path | None,
    typer.Argument(metavar="[DATA]", help="The data folder. Default: the project's own cases."),
]
PeersPython = Annotated[
    str | None,
    typer.Option(metavar="PYTHON", help="The Python that has the peers. Default: this one."),
]


def run(main: Callable[..., None]) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    try:
        app()
    except LoopjudgeError as error:
        print(f"error: {printable(str(error), one_line=True)}", file=sys.stderr)
        sys.exit(EXIT_USAGE)
