"""A labelling job from start to end.

identity -> checkpoint -> screening (workers or ray_data) -> asking or deferring -> journal
"""

import errno
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from loopjudge.batch.asking import LiveAsker
from loopjudge.batch.checkpoint import can_resume, earlier_journal, open_journal, write_output
from loopjudge.batch.deferring import DeferringAsker
from loopjudge.batch.identity import identify
from loopjudge.batch.job import Job, Tally
from loopjudge.batch.journal import Journal
from loopjudge.batch.owned import OwnedFiles, job_folder
from loopjudge.batch.progress import Progress
from loopjudge.batch.provider_output import ProviderOutput
from loopjudge.batch.recording import Recorder
from loopjudge.batch.screening import Question, Screener, size_of
from loopjudge.batch.workers import Mapper, available_cores, local_workers
from loopjudge.errors import LoopjudgeError, UsageError
from loopjudge.judge.llm import LLMJudge
from loopjudge.readers import Source
from loopjudge.rowfiles import writer_for

_SMALL_JOB_BYTES = 128 << 10
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BATCH_LIMITS = (50_000, 200_000_000)  # requests and bytes in one OpenAI batch


def estimate_job(job: Job, progress: Progress) -> Tally:
    """What running the job would still cost. Nothing is sent, and nothing is written."""
    judge, tally = _judge_for(job), progress.tally
    sources, identity = identify(job, judge)
    journal = earlier_journal(job.out) if job.out else None
    if job.out and journal and not can_resume(job, job.out, journal, sources, identity, _ignore):
        journal = None
    recorder = Recorder(None, tally, progress.tell)
    with _questions(job, sources, journal, recorder, progress) as questions:
        if judge:
            DeferringAsker(job, judge, recorder).ask_all(questions)
        else:
            _exhaust(questions)
    return tally


def run_job(job: Job, progress: Progress) -> Tally:
    judge, tally = _judge_for(job), progress.tally
    if judge and judge.estimate_cost(0, 0) is None:
        tally.spent = None
    sources, identity = identify(job, judge)
    with ExitStack() as stack:
        # An export with no output keeps no state.
        out = job.out or Path(stack.enter_context(tempfile.TemporaryDirectory()), "labels.jsonl")
        stack.enter_context(_explaining_full_disk(out))
        journal = stack.enter_context(open_journal(job, out, sources, identity, progress.tell))
        recorder = Recorder(journal, tally, progress.tell)
        questions = stack.enter_context(_questions(job, sources, journal, recorder, progress))
        if not judge:
            _exhaust(questions)
        elif job.batch_export or job.batch_import:
            _use_batches(job, out, judge, journal, recorder, questions, progress.tell)
        else:
            LiveAsker(job, recorder, progress.tell).ask_all(questions)
        if tally.runs and (job.batch_import or not job.batch_export):
            _publish(out, journal, tally)
    return tally


def _judge_for(job: Job) -> LLMJudge | None:
    """Also fails on bad flags, before any work is done."""
    if job.out:
        writer_for(job.out)
    if (job.batch_export or job.batch_import) and not job.settings.model:
        raise UsageError("a provider's batch needs a model: name it with --model")
    files = [os.path.realpath(p) for p in (job.out, job.batch_export, *job.batch_import) if p]
    if len(set(files)) < len(files):
        raise UsageError("--out, --batch-export and --batch-import must name different files")
    return LLMJudge(job.settings) if job.settings.model else None


@contextmanager
def _questions(
    job: Job, sources: list[Source], journal: Journal | None, recorder: Recorder, progress: Progress
) -> Iterator[Iterator[Question]]:
    settled = journal.settled if journal else lambda _: b""
    with _workers(job, sources) as mapper, progress.showing():
        screened = Screener(job.settings, job.table).screen(sources, settled, mapper)
        yield recorder.questions(screened, sources)


def _workers(job: Job, sources: list[Source]) -> AbstractContextManager[Mapper]:
    if job.ray:
        from loopjudge.batch.ray_data import ray_workers

        return ray_workers(job.ray, job.workers or available_cores())
    small = sum(map(size_of, sources)) < _SMALL_JOB_BYTES
    count = job.workers or (1 if small else available_cores())
    return local_workers(count, give_way=bool(job.settings.model))


def _use_batches(
    job: Job,
    out: Path,
    judge: LLMJudge,
    journal: Journal,
    recorder: Recorder,
    questions: Iterator[Question],
    tell: Callable[[str], None],
) -> None:
    with tempfile.TemporaryFile(dir=job_folder(out)) as spool:
        output = ProviderOutput(job.batch_import, spool, tell)
        asker = DeferringAsker(job, judge, recorder, output)
        if path := job.batch_export:
            OwnedFiles(job_folder(out)).write(path, lambda file: asker.ask_all(questions, file))
            most_requests, most_bytes = _BATCH_LIMITS
            if recorder.tally.unsent.calls > most_requests or path.stat().st_size > most_bytes:
                tell(f"{path} is too large for one OpenAI batch: split it between lines")
        else:
            asker.ask_all(questions)
    if asker.over_cap:
        tell(f"{asker.over_cap:,} requests were left out, to stay within the cost cap")
    unused = len(output) - len(asker.matched)
    if unused and not asker.matched and not journal.has_answers:
        raise UsageError(
            "no answer in the batch output belongs to these runs: "
            "import with the same inputs, model and settings as the export"
        )
    if unused:
        tell(f"{unused:,} answers were not used: imported before, or from another job")


def _publish(out: Path, journal: Journal, tally: Tally) -> None:
    if not journal.is_written:
        write_output(out, journal)
        journal.mark_written()
    tally.labels = Counter()
    for row in journal.rows():
        tally.labels[row.label] += 1
        tally.first_error = tally.first_error or (row.error and f"{row.id}: {row.error}")
        if row.warnings:
            tally.warned += 1
            tally.first_warning = tally.first_warning or f"{row.id}: {row.warnings[0]}"


@contextmanager
def _explaining_full_disk(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _DISK_FULL:
            raise
        raise LoopjudgeError(
            f"{out}: no room on the disk ({error.strerror}). Finished rows are kept: "
            "free some space, and run the same command again"
        ) from None


def _exhaust(questions: Iterator[Question]) -> None:
    """The rules leave no questions, and every row is recorded on the way."""
    for _ in questions:
        pass


def _ignore(message: str) -> None:
    pass
