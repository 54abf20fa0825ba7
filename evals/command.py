"""What the commands in this folder share."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeVar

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


T = TypeVar("T")
R = TypeVar("R")
_shared: tuple[Callable[[Any], Any], Sequence[Any]]


def in_parallel(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """In forked processes, which are not sent the runs but find them in their memory."""
    global _shared
    if "fork" not in multiprocessing.get_all_start_methods():
        return list(map(work, items))
    _shared = work, items
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.map(_work_on, range(len(items)), max(len(items) // 100, 1))


def _work_on(index: int) -> Any:
    work, items = _shared
    return work(items[index])


def run(main: Callable[..., None]) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.command()(main)
    try:
        app()
    except LoopjudgeError as error:
        print(f"error: {printable(str(error), one_line=True)}", file=sys.stderr)
        sys.exit(EXIT_USAGE)
