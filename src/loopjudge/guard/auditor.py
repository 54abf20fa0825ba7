"""The Auditor: what a host calls, from any thread, to guard one running agent."""

import threading
import time
from collections.abc import Callable
from typing import Any, Literal, Self, Unpack

from loopjudge.config import Settings
from loopjudge.guard import intake
from loopjudge.guard.budgets import raise_budgets
from loopjudge.guard.decision import AgentStopped, Decision
from loopjudge.guard.decorator import Decorator, Measure, Turns
from loopjudge.guard.driver import drive, drive_async
from loopjudge.guard.guard import Callback, Context, Flow, Guard
from loopjudge.guard.intake import Clock, Details, Intake
from loopjudge.guard.saving import Saved, choose_settings
from loopjudge.guard.state import RunState
from loopjudge.safe_text import clip
from loopjudge.screen.sketch import load_minhash
from loopjudge.trace import Message, MessageKind

OnTrip = Literal["return", "log", "raise"] | Callback | None

_MESSAGE_CHARS = 20_000


class Auditor:
    """Watches one run, and says after each step whether to continue, warn, refuse or stop.

    Any setting can be given by keyword, and outranks `settings`, or else loopjudge.toml and the
    environment. `on_trip` may also be a function, called with each warning, refusal and stop: it
    returns "continue" or "stop" to overrule it. `clock=None` means that times are unknown.
    """

    def __init__(
        self,
        task: str = "",
        model: str | None = None,
        *,
        settings: Settings | None = None,
        on_trip: OnTrip = None,
        run_id: str | None = None,
        clock: Clock | None = time.time,
        **overrides: Any,
    ) -> None:
        task = _shortened(task)
        state = RunState(run_id=intake.text(run_id), first_task=task, task=task)
        self._set_up(Saved(state, None, {}), settings, on_trip, clock, overrides | {"model": model})
        self._guard.check_setup()
        self._load_libraries()

        state.usage.tick(self._intake.now())

    @classmethod
    def restore(
        cls,
        state: dict[str, Any],
        *,
        settings: Settings | None = None,
        on_trip: OnTrip = None,
        run_id: str | None = None,
        clock: Clock | None = time.time,
        **overrides: Any,
    ) -> Self:
        """Carry on from `save()`. Settings come back with it; a callback or clock does not."""
        saved, auditor = Saved.load(state), cls.__new__(cls)
        saved.run.run_id = intake.text(run_id) or saved.run.run_id
        overrides.pop("task", None)  # the saved one may be newer
        auditor._set_up(saved, settings, on_trip, clock, overrides)
        return auditor

    def save(self) -> dict[str, Any]:
        """The whole state as JSON values, of bounded size. It quotes the latest steps."""
        with self._lock:
            return Saved(self._state, self._guard.monitor.dump(), self._given).dump()

    @property
    def task(self) -> str:
        return self._state.task

    @property
    def stopped(self) -> Decision | None:
        """The stop that holds until `resume()`."""
        return self._state.stopped

    @property
    def judge_calls(self) -> int:
        return self._state.judge_calls

    @property
    def judge_cost(self) -> float | None:
        """What the audits cost, apart from the agent. None where the price is unknown."""
        return self._state.judge_cost

    def before(self, tool: str, args: Any = None, **details: Unpack[Details]) -> Decision:
        """Ask ahead of a call. On "refuse" or "stop", neither run it nor observe it."""
        return self._run(self._vet(tool, args, details))

    def observe(
        self,
        tool: str,
        args: Any = None,
        result: Any = None,
        error: bool | None = None,
        **details: Unpack[Details],
    ) -> Decision:
        """Record a call and its result. Where `error` is left out, the result's text decides."""
        return self._run(self._record(tool, args, result, error, details))

    def observe_message(self, text: str, **details: Unpack[Details]) -> Decision:
        """Record a turn in which the agent made no call."""
        return self._run(self._said(text, None, details))

    def malformed(self, text: str = "", **details: Unpack[Details]) -> Decision:
        """Record a response of the model's that could not be parsed."""
        return self._run(self._said(text, True, details))

    async def abefore(self, tool: str, args: Any = None, **details: Unpack[Details]) -> Decision:
        return await self._run_async(self._vet(tool, args, details))

    async def aobserve(
        self,
        tool: str,
        args: Any = None,
        result: Any = None,
        error: bool | None = None,
        **details: Unpack[Details],
    ) -> Decision:
        return await self._run_async(self._record(tool, args, result, error, details))

    async def aobserve_message(self, text: str, **details: Unpack[Details]) -> Decision:
        return await self._run_async(self._said(text, None, details))

    async def amalformed(self, text: str = "", **details: Unpack[Details]) -> Decision:
        return await self._run_async(self._said(text, True, details))

    def new_task(self, task: str) -> None:
        """Start counting afresh. Budgets, and a stop, carry over."""
        self._hear("request", task)

    def reply(self, text: str) -> None:
        """A person told the agent something within the same task."""
        self._hear("reply", text)

    def compacted(self, summary: str = "") -> None:
        """The agent's context was summarised. The Auditor forgets nothing."""
        self._hear("summary", summary)

    def environment_changed(self, note: str = "") -> None:
        """Something outside the agent changed, so old calls are worth trying again."""
        self._hear("environment", note)

    def resume(self, note: str = "", **budgets: float) -> None:
        """Lift a stop or a refusal. A spent budget must be raised: `resume(max_steps=200)`."""
        with self._lock:
            raise_budgets(self._state.usage, budgets)
            self._guard.resume(_shortened(note))

    def blocked(self, reason: str) -> Decision:
        """The agent says that it cannot go on. This stops the run."""
        return self._run(self._blocked(reason))

    def blocked_tool(self) -> Callable[[str], str]:
        """A tool with which the agent calls `blocked`. It never raises: see `stopped`."""

        def report_blocked(reason: str) -> str:
            """End the task because you cannot get further, and hand it to a person.

            Args:
                reason: What blocks you, and what would unblock you.
            """
            return drive(self._blocked(reason), self._lock).message or "Noted."

        return report_blocked

    def guard(
        self,
        function: Callable[..., Any] | None = None,
        /,
        *,
        name: str | None = None,
        progress: Measure | None = None,
        delegates: bool = False,
        on_refuse: Callable[[Decision], Any] | None = None,
    ) -> Callable[..., Any]:
        """Decorate a tool or a step function, sync or async.

        A warning is added to a text result, and a stop raises AgentStopped. A refused call returns
        the refusal's message, or what `on_refuse` makes of the decision. `progress` reads the
        measure from a result, and `delegates` marks a tool that runs a sub-agent.
        """
        decorate = Decorator(self, self._turns, name, progress, delegates, on_refuse)
        return decorate if function is None else decorate(function)

    def _load_libraries(self) -> None:
        """Now, rather than in the middle of the run, where it would hold up a step."""
        load_minhash()

    def _set_up(
        self,
        saved: Saved,
        settings: Settings | None,
        on_trip: OnTrip,
        clock: Clock | None,
        overrides: dict[str, Any],
    ) -> None:
        callback = on_trip if callable(on_trip) else None
        overrides = overrides | {"on_trip": "return" if callback else on_trip}
        self.settings, self._given = choose_settings(settings, saved.settings, overrides)
        self._state = saved.run
        self._guard = Guard(self.settings, saved.run, saved.make_monitor(self.settings), callback)
        self._intake = Intake(self.settings, saved.run, clock)
        self._lock = threading.RLock()
        self._turns = Turns()

    # These are generators, so that the clock is read under the lock and times never go backwards.

    def _vet(self, tool: str, args: Any, details: Details) -> Flow:
        step = self._intake.step(tool, args, None, None, details)
        return (yield from self._guard.vet(step, intake.context(details)))

    def _record(self, tool: Any, args: Any, result: Any, error: Any, details: Details) -> Flow:
        step = self._intake.step(tool, args, result, error, details)
        self._intake.check_priced(step)
        return (yield from self._guard.record(step, intake.context(details)))

    def _said(self, text: str, error: bool | None, details: Details) -> Flow:
        said = "\n".join(filter(None, map(intake.text, (details.get("reasoning"), text))))
        return self._record(None, None, None, error, details | {"reasoning": said})

    def _blocked(self, reason: str) -> Flow:
        step = self._intake.step(None, None, None, None, {"reasoning": f"I am blocked: {reason}"})
        context = Context(blocked=intake.text(reason))
        return (yield from self._guard.record(step, context))

    def _hear(self, kind: MessageKind, text: str) -> None:
        with self._lock:
            self._guard.hear(Message(kind, _shortened(text)))

    def _run(self, flow: Flow) -> Decision:
        return self._returned(drive(flow, self._lock))

    async def _run_async(self, flow: Flow) -> Decision:
        return self._returned(await drive_async(flow, self._lock))

    def _returned(self, decision: Decision) -> Decision:
        if decision.action == "stop" and self.settings.on_trip == "raise":
            raise AgentStopped(decision)
        return decision


def _shortened(text: Any) -> str:
    return clip(intake.text(text), _MESSAGE_CHARS)
