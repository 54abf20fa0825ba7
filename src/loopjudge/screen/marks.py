"""What the screen notes about one step, for the detectors to read."""

from dataclasses import dataclass
from typing import Literal

from loopjudge.screen.calls import Call
from loopjudge.screen.feedback import Feedback

Gain = Literal["information", "change", "nothing"]


@dataclass(slots=True)
class Mark:
    tool: str
    """Empty for a turn with no call."""
    call: Call
    feedback: Feedback
    gain: Gain = "nothing"
    repeated: bool = False
    """This call was made before in the task."""
    retraces: bool = False
    """It also followed the same call as it did then."""
    flips: bool = False
    """It is back at the state before last."""
    listed: bool = False
    """It is the next item of a list that the task or a result gave."""
    narrows: bool = False
    """It failed, but on a smaller range, another value or the next candidate of a list."""
    blocker: int | None = None
    """The same for failures that say the same thing."""
    answer: int = 0
    """The same for results in the same words."""
    twin: int | None = None
    """The same for edits at one site with nearly the same content."""
    undoes: bool = False
    """It restores an earlier edit that a later one replaced."""
    after_summary: bool = False
    defers: bool = False
    """A delegate handed the work back or on, with no result of its own."""
