"""Follows one run step by step: the screen, and the rules' reading of what it finds."""

from dataclasses import dataclass
from typing import Any, Self

from loopjudge.config import Settings
from loopjudge.judge.case import Case
from loopjudge.trace import Message, Step, Trace
from loopjudge.verdict import Label


@dataclass(frozen=True, slots=True)
class Standing:
    """The open episode in brief, cheap enough to read on every step."""

    episode_id: int
    label: Label
    """The rules' reading, whatever the number of cycles."""
    cycles: int
    threshold: int
    """`min_cycles`, or the tool's own threshold."""
    grew: bool
    """The latest step added a cycle."""
    waiting: bool
    """It is polling: benign, or suspected because it has gone on too long."""

    @property
    def nominated(self) -> bool:
        return self.cycles >= self.threshold


class Monitor:
    """Bounded in time and memory for each step. It does no I/O, reads no clock and takes no lock."""

    step_count: int
    turn_count: int
    """Calls issued together are one turn; replays are none."""

    def __init__(self, settings: Settings, task: str = "") -> None:
        raise NotImplementedError

    def hear(self, message: Message) -> None:
        """Take a message at once. A request or a change of environment ends the open episodes."""
        raise NotImplementedError

    def observe(self, step: Step) -> None:
        """Take the next step, hearing `step.heard` first. A refused step is one more cycle of the
        open episode."""
        raise NotImplementedError

    @property
    def standing(self) -> Standing | None:
        """The most serious open episode. It ends with new information or a new edit."""
        raise NotImplementedError

    @property
    def suspicion(self) -> float:
        """From 0 to 1: how much of the recent work brought nothing new."""
        raise NotImplementedError

    def tried(self, tool: str, args: Any) -> bool:
        """Whether this call was already made in the episode of `standing`."""
        raise NotImplementedError

    def repeats_query(self, tool: str, args: Any) -> bool:
        """Whether this exact call was answered earlier in the task, with no edit or change of
        environment since."""
        raise NotImplementedError

    def case(self) -> Case:
        """The live case: the open episodes and the most recent closed ones."""
        raise NotImplementedError

    def dump(self) -> dict[str, Any]:
        """The state as JSON values, of bounded size."""
        raise NotImplementedError

    @classmethod
    def load(cls, state: dict[str, Any], settings: Settings) -> Self:
        raise NotImplementedError


def screen_trace(trace: Trace, settings: Settings) -> Case:
    """The case for a finished run, with all its steps and episodes."""
    raise NotImplementedError
