"""Starting, resuming or refusing a job, from what an earlier attempt left beside the output."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import filelock

from loopjudge.batch.identity import Identity, differences
from loopjudge.batch.job import Job
from loopjudge.batch.journal import Journal
from loopjudge.batch.owned import OwnedFiles, job_folder, not_ours
from loopjudge.errors import UsageError
from loopjudge.readers import Source
from loopjudge.rowfiles import writer_for

_JOURNAL = "journal.jsonl"
_LOCK_SECONDS = 2  # long enough for the workers of a job that was just killed to go
_DIFFERENCES_SHOWN = 3


@contextmanager
def open_journal(
    job: Job, out: Path, sources: list[Source], identity: Identity, tell: Callable[[str], None]
) -> Iterator[Journal]:
    """The journal to go on with. No other job can use `out` until the block ends."""
    folder = job_folder(out)
    if os.path.lexists(out) and not folder.is_dir():
        raise not_ours(out)
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, out):
        journal = earlier_journal(out)
        _check_output(out, journal)
        if not journal or not can_resume(job, out, journal, sources, identity, tell):
            journal = Journal.create(folder / _JOURNAL, identity)
        try:
            with closing(journal):
                yield journal
        finally:
            if not journal.files_with_rows and not OwnedFiles(folder).digests:
                shutil.rmtree(folder, ignore_errors=True)


def earlier_journal(out: Path) -> Journal | None:
    path = job_folder(out) / _JOURNAL
    return Journal(path) if path.exists() else None


def can_resume(
    job: Job,
    out: Path,
    journal: Journal,
    sources: list[Source],
    identity: Identity,
    tell: Callable[[str], None],
) -> bool:
    """False to start over. Raises where that would lose work that the user has not given up."""
    if journal.was_written and not out.exists():
        return False  # deleting the output is the usual way to ask for a new one
    changes = differences(journal.identity, identity, journal.files_with_rows, sources, job)
    if not changes:
        # A command with --restart that was killed must resume like any other.
        return not (job.restart and journal.is_written)
    listed = "; ".join(changes[:_DIFFERENCES_SHOWN])
    if len(changes) > _DIFFERENCES_SHOWN:
        listed += f"; and {len(changes) - _DIFFERENCES_SHOWN} more"
    if not job.restart and (journal.has_answers or out.exists()):
        raise UsageError(
            f"{out} belongs to a job with other inputs or settings ({listed}): "
            "add --restart to start over, or choose another --out"
        )
    tell(f"starting over: {listed}")
    return False


def write_output(out: Path, journal: Journal) -> None:
    write = writer_for(out)
    OwnedFiles(job_folder(out)).write(out, lambda file: write(file, journal.rows))


def _check_output(out: Path, journal: Journal | None) -> None:
    """Refuse now, before anything is paid for, what could not be replaced at the end."""
    if not os.path.lexists(out) or OwnedFiles(job_folder(out)).owns(out):
        return
    if not (journal and journal.is_written):
        raise not_ours(out)
    write_output(out, journal)  # succeeds only on a copy that was cut short


@contextmanager
def _locked(folder: Path, out: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / "lock")
    try:
        lock.acquire(_LOCK_SECONDS)
    except filelock.Timeout:
        raise UsageError(f"another job is writing {out}") from None
    try:
        yield
    finally:
        lock.release()
