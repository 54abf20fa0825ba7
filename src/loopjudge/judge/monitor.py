"""Follows one run step by step: the screen, and the rules' reading of what it finds."""

from dataclasses import dataclass
from typing import Any, Self

from loopjudge.config import Settings
from loopjudge.judge.case import Case
from loopjudge.judge.describe import describe
from loopjudge.judge.rulings import rule
from loopjudge.judge.window import Window
from loopjudge.screen.calls import read_call
from loopjudge.screen.screen import Screen
from loopjudge.screen.series import Track
from loopjudge.trace import Message, Step, Trace
from loopjudge.verdict import Episode, Label

_CLOSED_KEPT = 6


@dataclass(frozen=True, slots=True)
class Standing:
    """The open episode in brief, cheap enough to read on every step."""

    episode_id: int
    label: Label
    """The rules' reading, whatever the number of cycles."""
    cycles: int
    threshold: int
    """The cycles at which the label counts: `min_cycles`, the tool's own, or a multiple."""
    grew: bool
    """The latest step added a cycle."""
    waiting: bool
    """It is polling: benign, or suspected because it has gone on too long."""

    @property
    def nominated(self) -> bool:
        return self.cycles >= self.threshold


class Monitor:
    """Bounded in time and memory for each step. It does no I/O, reads no clock, takes no lock."""

    def __init__(self, settings: Settings, task: str = "") -> None:
        self._settings = settings
        self._screen = Screen(settings, rule, task)
        self._window = Window()

    @property
    def step_count(self) -> int:
        return self._screen.state.tracker.totals.usage.steps

    @property
    def turn_count(self) -> int:
        """Calls issued together are one turn; replays are none."""
        return self._screen.state.tracker.totals.usage.turns

    def hear(self, message: Message) -> None:
        """Take a message at once. A request or a change of environment ends the open episodes."""
        self._screen.hear(message)
        self._window.hear(message)

    def observe(self, step: Step) -> None:
        """Take the next step, hearing `step.heard` first. A refused step is one more cycle of the
        open episode."""
        self._screen.observe(step)
        tracker = self._screen.state.tracker
        self._window.add(self.step_count, step, [t.lead.opening.steps + 1 for t in tracker.open])
        if len(tracker.closed) > _CLOSED_KEPT + 2:
            tracker.closed = _worth_keeping(tracker.closed)

    @property
    def standing(self) -> Standing | None:
        """The most serious open episode. It ends with new information or a new edit."""
        track = self._screen.current
        if track is None:
            return None
        lead, ruling = track.lead, track.lead.ruling
        grew = lead.grew_at == self.step_count
        return Standing(track.id, ruling.label, lead.count, ruling.threshold, grew, ruling.waiting)

    @property
    def suspicion(self) -> float:
        """From 0 to 1: how much of the recent work brought nothing new."""
        return self._screen.state.suspicion

    def tried(self, tool: str, args: Any) -> bool:
        """Whether this call was already made in the episode of `standing`."""
        track = self._screen.current
        if track is None or tool in self._settings.exempt_tools:
            return False
        past = self._screen.novelty.history.calls.get(read_call(tool, args).key)
        return past is not None and past.step > track.lead.opening.steps

    def repeats_query(self, tool: str, args: Any) -> bool:
        """Whether this exact call was answered earlier in the task, with no edit or change of
        environment since."""
        call, history = read_call(tool, args), self._screen.novelty.history
        past = history.calls.get(call.key)
        is_query = call.kind in ("search", "read") and tool not in self._settings.exempt_tools
        return is_query and past is not None and past.answered and past.changes == history.changes

    def case(self) -> Case:
        """The live case: the open episodes, and the latest and most serious closed ones."""
        episodes = _episodes(self._screen, self._settings)
        steps = dict(self._window.steps)
        return Case(self._screen.state.task, self.step_count, steps, episodes, live=True)

    def dump(self) -> dict[str, Any]:
        """The state as JSON values, of bounded size."""
        return {"screen": self._screen.dump(), "window": self._window.dump()}

    @classmethod
    def load(cls, state: dict[str, Any], settings: Settings) -> Self:
        monitor = cls(settings)
        monitor._screen.restore(state["screen"])
        monitor._window = Window.load(state["window"])
        return monitor


def screen_trace(trace: Trace, settings: Settings) -> Case:
    """The case for a finished run, with all its steps and episodes."""
    screen = Screen(settings, rule, trace.task)
    for step in trace.steps:
        screen.observe(step)
    steps = dict(enumerate(trace.steps, 1))
    return Case(trace.task, len(steps), steps, _episodes(screen, settings), run_id=trace.id)


def _episodes(screen: Screen, settings: Settings) -> list[Episode]:
    tracker = screen.state.tracker
    tracks = sorted([*tracker.closed, *tracker.open], key=lambda track: track.id)
    return [describe(track, tracker.totals, settings) for track in tracks]


def _worth_keeping(closed: list[Track]) -> list[Track]:
    """The latest, and those that set the run's label and its first loop."""
    worst = max(closed, key=lambda track: track.lead.rank)
    first_loop = next((track for track in closed if track.lead.is_loop), worst)
    wanted = {worst.id, first_loop.id, *(track.id for track in closed[-_CLOSED_KEPT:])}
    return [track for track in closed if track.id in wanted]
