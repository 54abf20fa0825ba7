"""Running a function over a stream of work on this machine's cores, in order."""

import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from loopjudge.errors import LoopjudgeError

Mapper = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`. It reads only a little ahead, which is what keeps memory flat."""

_AHEAD_A_WORKER = 8
_NICENESS = 5


def available_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def local_workers(count: int, *, give_way: bool = False) -> Iterator[Mapper]:
    """Enter this before starting threads or taking locks, since the workers may be forked.

    Those that `give_way` run at a lower priority, so that this process never waits for a core.
    """
    if count <= 1:
        yield map
        return
    # A forked worker starts at once and shares the modules that are already loaded.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    pool = ProcessPoolExecutor(count, context, initializer=_serve_parent, initargs=(give_way,))

    def mapper(function: Callable[[Any], Any], work: Iterable[Any]) -> Iterator[Any]:
        pending: deque[Future[Any]] = deque()
        for item in work:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) >= count * _AHEAD_A_WORKER or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    try:
        pool.submit(int).result()
        yield mapper
    except BrokenProcessPool:
        raise LoopjudgeError(
            "a worker was killed, perhaps for lack of memory: run again with fewer --workers"
        ) from None
    finally:
        pool.shutdown(cancel_futures=True)


def _serve_parent(give_way: bool) -> None:
    """Leave Ctrl-C to the parent, and end when it does, even if it is killed outright."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if give_way and sys.platform != "win32":
        os.nice(_NICENESS)

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
