"""Calling litellm.completion from many threads, without the work that nobody here needs."""

import inspect
import itertools
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from types import ModuleType
from typing import Any

_POOLS = 64
# litellm acts on these settings as it builds or completes a call's log.
_HOOKS = (
    *("callbacks", "input_callback", "success_callback", "failure_callback"),
    *("max_budget", "pre_call_rules", "custom_provider_map"),
)


class Transport:
    """Thread-safe. Unless it is for `bulk`, it changes none of litellm's settings."""

    def __init__(self, litellm: ModuleType, bulk: bool) -> None:
        from loopjudge.judge.llm.shortcut import Shortcut  # loads httpx

        self._shortcut = Shortcut.open(litellm) if bulk else None
        self._litellm = litellm
        self._log_class = _silent_log(litellm)
        self._taken: set[int] = set()
        self._lock = threading.Lock()

    def complete(self, arguments: dict[str, Any], timeout: float) -> Any:
        if self._shortcut and not self._host_has_hooks():
            return self._shortcut.complete(arguments, lambda: self._call(arguments, timeout))
        return self._call(arguments, timeout)

    def _call(self, arguments: dict[str, Any], timeout: float) -> Any:
        completion = self._litellm.completion
        if self._log_class and not self._host_has_hooks():
            arguments = arguments | {"litellm_logging_obj": self._log_class(arguments)}
            if self._litellm.num_retries:
                # On a failure litellm's wrapper would use the host's retries, and then erase them.
                completion = inspect.unwrap(completion)

        # Above 20 connections an httpx pool closes each one after a single use, and it never
        # opens more than 100. litellm keeps a pool for each timeout, so a microsecond's
        # difference gives a request one of its own.
        with self._slot() as slot:
            return completion(**arguments, timeout=timeout + slot % _POOLS * 1e-6)

    def _host_has_hooks(self) -> bool:
        """A host that traces, budgets or routes its litellm calls does so for the judge's too."""
        return any(getattr(self._litellm, name, True) for name in _HOOKS)

    @contextmanager
    def _slot(self) -> Iterator[int]:
        """The lowest number that no request under way holds."""
        with self._lock:
            slot = next(number for number in itertools.count() if number not in self._taken)
            self._taken.add(slot)
        try:
            yield slot
        finally:
            with self._lock:
                self._taken.remove(slot)


def _silent_log(litellm: ModuleType) -> Any:
    """litellm prices and logs every call even with no callback to tell, which takes about a
    quarter of its time. None if a later litellm builds its log differently."""
    try:

        class SilentLog(litellm.Logging):  # type: ignore[name-defined,misc]
            def __init__(self, arguments: dict[str, Any]) -> None:
                super().__init__(
                    model=arguments["model"],
                    messages=arguments["messages"],
                    stream=False,
                    call_type="completion",
                    start_time=datetime.now(),
                    litellm_call_id=str(uuid.uuid4()),
                    function_id="",
                )

            def response_cost_calculator(self, *_: Any, **__: Any) -> None:
                return None

            def claim_sync_success_log(self) -> bool:
                return False

        SilentLog({"model": "", "messages": []})
    except (AttributeError, TypeError):
        return None
    return SilentLog
