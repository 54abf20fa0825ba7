"""Putting finished rows in the journal, and keeping count."""

import threading
from collections.abc import Callable, Iterable, Iterator

from loopjudge.batch.job import Tally
from loopjudge.batch.journal import Journal, Place
from loopjudge.batch.screening import Finished, Question, Resumed, Screened, size_of
from loopjudge.errors import InputError
from loopjudge.judge.llm import LLMJudge
from loopjudge.readers import Skipped, Source, UniqueIds, Unreadable
from loopjudge.trace import Trace
from loopjudge.verdict import Row


class Recorder:
    """Thread-safe. Without a journal, as in a dry run, it only counts."""

    def __init__(self, journal: Journal | None, tally: Tally, tell: Callable[[str], None]) -> None:
        self.tally = tally
        self._journal, self._tell = journal, tell
        self._lock = threading.Lock()
        self._judge_spent = 0.0
        self._show_spending()

    @property
    def spent(self) -> float:
        return self._journal.spent if self._journal else 0.0

    def questions(self, screened: Iterable[Screened], sources: list[Source]) -> Iterator[Question]:
        """Record all that needs no model, and pass on the rest."""
        ids, shares = UniqueIds(), _shares_before(sources)
        for item in screened:
            if isinstance(item, Skipped):
                self.tally.skipped += 1
                self._tell(f"skipped {item.source}: {item.reason}")
            elif isinstance(item, Unreadable):
                self.tally.failed_files += 1
                self._tell(item.error)
            else:
                ids.check(Trace([], id=item.row.id, source=item.row.source))
                self.tally.runs += 1
                self.tally.share_read = shares.get(item.place.file)
                if isinstance(item, Question):
                    yield item
                else:
                    self._finish(item)
        if not self.tally.runs and not self.tally.failed_files:
            raise InputError("no runs found")

    def reserve(self, size: int) -> None:
        if self._journal:
            self._journal.reserve(size)

    def answered(self, place: Place, row: Row, judge: LLMJudge) -> None:
        """A row with no verdict stays open, for the next attempt at the job."""
        has_verdict = row.label is not None
        with self._lock:
            # The judge's total, unlike a row's cost, includes answers that were unusable.
            total = judge.spent
            if self._journal:
                spent = total - self._judge_spent
                self._journal.add(
                    place, row, settled=has_verdict, spent=spent, answered=has_verdict
                )
            self._judge_spent = total
            self.tally.calls = judge.calls
            self._show_spending()
            self._count(row)

    def _finish(self, item: Finished | Resumed) -> None:
        with self._lock:
            if isinstance(item, Resumed):
                self.tally.resumed += 1
            elif self._journal:
                self._journal.add(item.place, item.row, settled=item.settled)
            self._count(item.row)

    def _count(self, row: Row) -> None:
        self.tally.finished += 1
        self.tally.cached += row.cached
        self.tally.errors += row.error is not None

    def _show_spending(self) -> None:
        if self.tally.spent is not None:
            self.tally.spent = self.spent


def _shares_before(sources: list[Source]) -> dict[str, float]:
    sizes = [size_of(source) for source in sources]
    total, before, shares = sum(sizes) or 1, 0, {}
    for source, size in zip(sources, sizes, strict=True):
        shares[str(source.path)] = before / total
        before += size
    return shares if len(sources) > 1 else {}
