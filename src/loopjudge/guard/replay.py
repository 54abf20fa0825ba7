"""Feeds a recorded run through the live policy, to show what it would have done."""

from pydantic import BaseModel

from loopjudge.config import Settings
from loopjudge.guard.decision import Action, Cause
from loopjudge.trace import Trace
from loopjudge.verdict import Verdict


class Event(BaseModel):
    step: int
    action: Action
    cause: Cause | None
    message: str


class Replay(BaseModel):
    id: str
    steps: int
    events: list[Event]
    stopped_at: int | None
    steps_saved: int
    tokens_saved: int | None
    """None, like `cost_saved`, where the run records none."""
    cost_saved: float | None
    refusals: int
    judge_calls: int
    verdict: Verdict


def replay(trace: Trace, settings: Settings) -> Replay:
    raise NotImplementedError
