"""Asking the model about many runs at once, within a rate limit and a cost cap."""

import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from weakref import WeakValueDictionary

from loopjudge.batch.job import Job
from loopjudge.batch.open_files import room_for_requests
from loopjudge.batch.recording import Recorder
from loopjudge.batch.screening import Question, crashed
from loopjudge.errors import JudgeError, KeyRejectedError, LoopjudgeError
from loopjudge.judge.case import Case
from loopjudge.judge.engine import judge_case
from loopjudge.judge.llm import CostCapError, LLMJudge
from loopjudge.verdict import Row, Verdict

_ROW_BYTES = 16 << 10  # several times a usual row
_MOST_SPARE_THREADS = 16
_WAIT_AFTER_REJECTED_KEY = 2.0


class _StoppedError(LoopjudgeError):
    """The job is ending, so this request is not sent."""


@dataclass
class _Answering:
    name: str
    answer: Callable[[], Verdict]

    def judge(self, case: Case) -> Verdict:
        return self.answer()


def row_for(question: Question, judge: str, answer: Callable[[], Verdict]) -> Row:
    """The row that `audit` would give, if its judge did what `answer` does."""
    try:
        return judge_case(question.row, question.case, _Answering(judge, answer))
    except LoopjudgeError:
        raise
    except Exception as error:
        return crashed(question.row, judge, error)


class LiveAsker:
    def __init__(self, job: Job, recorder: Recorder, tell: Callable[[str], None]) -> None:
        self._job, self._recorder, self._tell = job, recorder, tell
        cap = job.settings.judge_max_cost
        left = None if cap is None else max(cap - recorder.spent, 0)
        settings = job.settings.model_copy(update={"judge_max_cost": left})
        self._judge = LLMJudge(settings, throttle=self._turn, bulk=True)
        at_once = room_for_requests(job.concurrency)
        if at_once < job.concurrency:
            tell(f"the limit on open files (ulimit -n) allows only {at_once} requests at once")
        self._slots = threading.Semaphore(at_once)
        # The spare threads have a request ready to go while others are storing their answers.
        self._thread_count = at_once + min(at_once // 4, _MOST_SPARE_THREADS)
        self._waiting: queue.Queue[Question | None] = queue.Queue(at_once)
        self._stopping = threading.Event()
        self._failure: BaseException | None = None
        self._lock = threading.Lock()
        self._next_turn = 0.0
        self._asking: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()

    def ask_all(self, questions: Iterable[Question]) -> None:
        """However this ends, answers that are on their way are waited for and recorded."""
        count = self._thread_count
        # Daemons, so that a second Ctrl-C need not wait for a slow server.
        threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(count)]
        for thread in threads:
            thread.start()
        try:
            for question in questions:
                if self._stopping.is_set():
                    break
                self._waiting.put(question)
            self._finish(threads)
        except BaseException as error:
            self._stopping.set()
            if isinstance(error, KeyboardInterrupt):
                self._tell("waiting for the answers under way; Ctrl-C again gives them up")
            self._finish(threads)
            raise
        if self._failure:
            raise self._failure

    def _finish(self, threads: list[threading.Thread]) -> None:
        deadline = float("inf")
        while (alive := [t for t in threads if t.is_alive()]) and time.monotonic() < deadline:
            if isinstance(self._failure, KeyRejectedError):
                deadline = min(deadline, time.monotonic() + _WAIT_AFTER_REJECTED_KEY)
            while not self._waiting.full():
                self._waiting.put(None)
            alive[0].join(0.02)

    def _serve(self) -> None:
        while question := self._waiting.get():
            try:
                if not self._stopping.is_set():
                    self._ask(question)
            except _StoppedError:
                pass
            except BaseException as error:
                self._failure = self._failure or error
                self._stopping.set()

    def _ask(self, question: Question) -> None:
        self._recorder.reserve(self._thread_count * _ROW_BYTES)
        # Copies of one run take turns, so that all but the first find the answer in the cache.
        key = question.request.key if self._job.settings.cache else str(question.place)
        with self._lock:
            turn = self._asking.setdefault(key, threading.Semaphore())
        with turn:
            row = row_for(question, self._judge.name, lambda: self._answer(question))
        self._recorder.answered(question.place, row, self._judge)

    def _answer(self, question: Question) -> Verdict:
        try:
            return self._judge.judge(question.case, question.request)
        except CostCapError:
            raise cap_reached(self._job) from None

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._slots:
            self._keep_to_rate()
            yield

    def _keep_to_rate(self) -> None:
        """Requests are spaced evenly, with no burst, so no minute holds more than the limit."""
        wait = 0.0
        if self._job.rate_limit:
            with self._lock:
                now = time.monotonic()
                wait = max(self._next_turn - now, 0)
                self._next_turn = now + wait + 60 / self._job.rate_limit
        if self._stopping.wait(wait):
            raise _StoppedError


def cap_reached(job: Job) -> JudgeError:
    cap = job.settings.judge_max_cost
    return JudgeError(f"not judged: the cost cap of ${cap:g} is reached; raise --max-cost to go on")
