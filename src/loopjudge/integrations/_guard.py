"""What every `LoopGuard` shares: its options, and keeping runs apart."""

import threading
import uuid
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

from loopjudge.errors import UsageError
from loopjudge.guard.auditor import Auditor
from loopjudge.integrations._run import Progress, Run, calling_run

MAX_OPEN_RUNS = 1024

T = TypeVar("T")


class ShortLivedAuditor(Auditor):
    """For a process that handles one event, and so should load only what that event needs."""

    def _load_libraries(self) -> None:
        pass


class RunFactory:
    """Builds an Auditor for each run from one set of the Auditor's keywords."""

    def __init__(
        self, options: dict[str, Any], progress: Progress | None = None, *, has_cost: bool = False
    ) -> None:
        self._progress = progress
        self._task = options.get("task", "")
        self._not_settings = {key: options[key] for key in ("on_trip", "clock") if key in options}
        # A bad setting fails here, not in the middle of a run.
        self._settings = settings = ShortLivedAuditor(**options).settings
        if settings.max_cost is not None and settings.token_price is None and not has_cost:
            raise UsageError("max_cost needs token_price: this host reports tokens but no cost")

    def start(self, task: str) -> Run:
        parent = calling_run.get()
        auditor = Auditor(self._task or task, **self.keywords(uuid.uuid4().hex[:12]))
        return Run(auditor, parent.depth + 1 if parent else 0, self._progress)

    def keywords(self, run_id: str) -> dict[str, Any]:
        settings = self._settings
        if log := settings.step_log:
            # Runs overlap in time, so one shared file would interleave their steps.
            own_log = log.with_stem(f"{log.stem}-{run_id}")
            settings = settings.model_copy(update={"step_log": own_log})
        return self._not_settings | {"settings": settings, "run_id": run_id}


class OpenRuns(Generic[T]):
    """Runs that may go on. Hosts abandon runs without notice, so the least recent are dropped."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self._runs: dict[Hashable, T] = {}

    def get(self, key: Hashable) -> T | None:
        with self.lock:
            run = self.pop(key)
            return None if run is None else self.put(key, run)

    def put(self, key: Hashable, run: T) -> T:
        with self.lock:
            self._runs[key] = run
            if len(self._runs) > MAX_OPEN_RUNS:
                del self._runs[next(iter(self._runs))]
            return run

    def pop(self, key: Hashable) -> T | None:
        with self.lock:
            return self._runs.pop(key, None)
