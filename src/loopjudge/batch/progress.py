"""Showing how far a job has come and what it has spent, on stderr."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from loopjudge.batch.job import Tally
from loopjudge.safe_text import printable

_SECONDS_BETWEEN_LOG_LINES = 30


def describe_spending(tally: Tally) -> str:
    spent = "price unknown" if tally.spent is None else f"${tally.spent:,.4f} spent"
    return f"{tally.calls:,} model calls, {tally.cached:,} cached, {spent}"


class Progress:
    """A bar in a terminal. In a log, a line now and then."""

    def __init__(self) -> None:
        self.tally = Tally()
        self._console = Console(stderr=True)

    def tell(self, message: str) -> None:
        line = Text(f"loopjudge: {printable(message, one_line=True)}")
        self._console.print(line, soft_wrap=True)

    @contextmanager
    def showing(self) -> Iterator[None]:
        if self._console.is_interactive:
            with Live(console=self._console, get_renderable=self._bar, transient=True):
                yield
            return
        ended = threading.Event()

        def log() -> None:
            while not ended.wait(_SECONDS_BETWEEN_LOG_LINES):
                self.tell(self._status())

        threading.Thread(target=log, daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    def _bar(self) -> RenderableType:
        share = self._share()
        bar = ProgressBar(total=None if share is None else 1, completed=share or 0, width=20)
        line = Table.grid(padding=(0, 1))
        line.add_row(bar, Text(self._status()))
        return line

    def _share(self) -> float | None:
        tally = self.tally
        if tally.share_read is None or not tally.runs:
            return None
        return tally.share_read * tally.finished / tally.runs

    def _status(self) -> str:
        tally, share = self.tally, self._share()
        percent = "" if share is None else f"{share:.0%} "
        errors = f", {tally.errors:,} errors" if tally.errors else ""
        return f"{percent}{tally.finished:,} runs{errors}, {describe_spending(tally)}"
