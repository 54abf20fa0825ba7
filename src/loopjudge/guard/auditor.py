"""The Auditor's interface."""

from collections.abc import Callable
from typing import Any, Self

from loopjudge.config import Settings
from loopjudge.guard.decision import Decision


class Auditor:
    """Thread-safe. `on_trip`: "return", "log", "raise" or a callback. `step_log=path` logs steps.
    A call that `before` answers with "refuse" or "stop" is already recorded: do not observe it.
    Calls issued together share a `group`. A stop holds until `resume()`, even over `new_task()`."""

    settings: Settings
    task: str
    stopped: Decision | None

    def __init__(self, task: str = "", model: str | None = None, *, settings: Settings | None = None,
                 on_trip: Any = None, run_id: str | None = None, **overrides: Any) -> None:
        raise NotImplementedError

    def before(self, tool: str, args: Any = None, *, reasoning: str = "", time: float | None = None,
               tokens: int | None = None, cost: float | None = None, group: str | None = None,
               replayed: bool = False, depth: int = 0) -> Decision:
        """`reasoning`, `tokens` and `cost` are recorded only if the call is turned down."""
        raise NotImplementedError

    def observe(self, tool: str, args: Any = None, result: Any = None, error: bool | None = None, *,
                reasoning: str = "", time: float | None = None, tokens: int | None = None,
                cost: float | None = None, progress: float | str | None = None,
                group: str | None = None, replayed: bool = False, depth: int = 0) -> Decision:
        raise NotImplementedError

    def observe_message(self, text: str, **details: Any) -> Decision:
        raise NotImplementedError

    def malformed(self, text: str = "", **details: Any) -> Decision:
        raise NotImplementedError

    async def abefore(self, tool: str, args: Any = None, **details: Any) -> Decision:
        raise NotImplementedError

    async def aobserve(self, tool: str, args: Any = None, result: Any = None, error: bool | None = None, **details: Any) -> Decision:
        raise NotImplementedError

    async def aobserve_message(self, text: str, **details: Any) -> Decision:
        raise NotImplementedError

    async def amalformed(self, text: str = "", **details: Any) -> Decision:
        raise NotImplementedError

    def new_task(self, task: str) -> None: ...
    def reply(self, text: str) -> None: ...
    def compacted(self, summary: str = "") -> None: ...
    def environment_changed(self, note: str = "") -> None: ...
    def resume(self, note: str = "", **budgets: float) -> None: ...

    def blocked(self, reason: str) -> Decision:
        raise NotImplementedError

    def blocked_tool(self) -> Callable[[str], str]:
        """`report_blocked(reason) -> str`. It never raises; the stop shows in `stopped`."""
        raise NotImplementedError

    def save(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def restore(cls, state: dict[str, Any], **keywords: Any) -> Self:
        raise NotImplementedError
