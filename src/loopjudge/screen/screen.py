"""The screen: takes a run step by step, in bounded time and memory, and keeps its episodes."""

import difflib
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from pydantic import TypeAdapter

from loopjudge.config import Settings
from loopjudge.errors import UsageError
from loopjudge.safe_text import clip
from loopjudge.screen.chant import find_chant
from loopjudge.screen.detectors import CHANTING, DETECTOR_NAMES, DETECTORS
from loopjudge.screen.feedback import SHORT
from loopjudge.screen.figures import Trends
from loopjudge.screen.history import History
from loopjudge.screen.limits import Limit, find_limits
from loopjudge.screen.marks import Mark
from loopjudge.screen.memory import Seen
from loopjudge.screen.messages import Conversation
from loopjudge.screen.novelty import Novelty
from loopjudge.screen.series import FEWEST_RECORDED, Attempt, Ruling, Series, Track
from loopjudge.screen.tracker import Tracker
from loopjudge.screen.words import sample, split_words
from loopjudge.trace import Message, Step

_QUOTE = 240
_LIMITS_KEPT = 6
_SUSPICION_MEMORY = 0.85


@dataclass(slots=True)
class _State:
    task: str = ""
    limits: list[Limit] = field(default_factory=list)
    after_summary: bool = False
    progress: float | str | None = None
    suspicion: float = 0.0
    conversation: Conversation = field(default_factory=Conversation)
    tracker: Tracker = field(default_factory=Tracker)


class Screen:
    novelty: Novelty

    def __init__(
        self, settings: Settings, rule: Callable[[Series, Settings, list[Limit]], Ruling], task: str
    ) -> None:
        _check_names(settings.disabled_detectors)
        self._settings = settings
        self._rule_on = rule
        self._detectors = [d for d in DETECTORS if d.name not in settings.disabled_detectors]
        self._fewest = min(FEWEST_RECORDED, settings.min_cycles, *settings.tool_cycles.values())
        self.state = _State()
        self._start_task(task)

    @property
    def current(self) -> Track | None:
        """The most serious episode in which nothing new has come since the last cycle."""
        tracker = self.state.tracker
        if not tracker.open:
            return None
        tracks = [track for track in tracker.open if track.is_current(tracker.totals)]
        return max(tracks, key=lambda track: track.lead.rank, default=None)

    def hear(self, message: Message) -> None:
        state, tracker = self.state, self.state.tracker
        kind = state.conversation.kind_of(message)
        if kind == "request":
            tracker.close_all("new_task")
            self._start_task(message.text)
        elif kind == "environment":
            tracker.close_all("moved_on")
            self.novelty = Novelty(History(task=self.novelty.history.task))
        elif kind == "summary":
            state.after_summary = True
        elif kind == "reply" and self.novelty.is_news(message.text):
            self._note_limit(message.text)
            tracker.totals = tracker.totals._replace(news=tracker.totals.news + 1)
            tracker.close_ended()

    def observe(self, step: Step) -> None:
        state, tracker = self.state, self.state.tracker
        for message in step.heard:
            self.hear(message)
        state.conversation.note(step)
        if step.replayed or step.refused:
            track = self.current if step.refused else None
            tracker.advance(tracker.totals.after(step, None))
            if track and track.lead.extend(tracker.totals):
                track.take(track.lead, tracker.totals)
            return
        mark = self._mark(step)
        tracker.advance(tracker.totals.after(step, mark))
        for track in tracker.open:
            track.fresh_edit |= mark.call.kind == "edit" and not mark.repeated
            if mark.gain != "nothing" and _resolves(mark, track.lead.attempt):
                track.ending = "recovered"
        if step.tool not in self._settings.exempt_tools:
            tracker.count(mark, _attempt(step, mark), self._detectors, self._rule, self._fewest)
        if CHANTING.name not in self._settings.disabled_detectors:
            self._check_chant(step)
        tracker.close_ended()

    def dump(self) -> dict[str, Any]:
        novelty, tracker = self.novelty, self.state.tracker
        parts = (self.state, novelty.history, novelty.trends)
        return {
            "parts": _parts_adapter().dump_python(parts, mode="json"),
            "seen": novelty.seen.dump(),
            "growing": [t.id for t in tracker.open if tracker.series.get(t.lead.key) is t.lead],
        }

    def restore(self, saved: dict[str, Any]) -> Self:
        self.state, history, trends = _parts_adapter().validate_python(saved["parts"])
        self.novelty = Novelty(history, trends, Seen.load(saved["seen"]))
        tracker = self.state.tracker
        # A lead that is still growing must be the very object that the tracker extends.
        for track in tracker.open:
            if track.id in saved["growing"]:
                track.lead = tracker.series[track.lead.key]
        return self

    def _start_task(self, task: str) -> None:
        self.state.task, self.state.limits = sample(task), []
        self.novelty = Novelty(History(task=self.state.task))
        self._note_limit(task)

    def _mark(self, step: Step) -> Mark:
        state = self.state
        mark = self.novelty.mark(step, state.tracker.totals.usage.steps + 1)
        mark.after_summary, state.after_summary = state.after_summary, False
        if step.progress is not None:
            if state.progress not in (None, step.progress):
                mark.gain = "information"
            state.progress = step.progress
        if mark.gain == "information" and step.result and len(step.result) <= 2 * SHORT:
            self._note_limit(step.result, in_a_result=True)
        stale = mark.gain == "nothing"
        state.suspicion += (1 - _SUSPICION_MEMORY) * (stale - state.suspicion)
        return mark

    def _note_limit(self, text: str, *, in_a_result: bool = False) -> None:
        if limits := find_limits(text, in_a_result=in_a_result):
            self.state.limits = [*self.state.limits, *limits][-_LIMITS_KEPT:]

    def _check_chant(self, step: Step) -> None:
        repeats, chunk = find_chant(step.reasoning)
        if repeats >= FEWEST_RECORDED:
            tracker = self.state.tracker
            attempt = Attempt("", "talk", clip(chunk, _QUOTE), "", "ok", "other")
            ends, opening = [tracker.totals], tracker.recent[-2]
            series = Series(CHANTING.salt, CHANTING.name, attempt, ends, opening, repeats)
            series.grew_at = tracker.totals.usage.steps
            tracker.grow(series, self._rule)
            tracker.series[series.key] = series

    def _rule(self, series: Series) -> Ruling:
        return self._rule_on(series, self._settings, self.state.limits)


def _attempt(step: Step, mark: Mark) -> Attempt:
    feedback = mark.feedback
    said = clip(mark.call.text if mark.tool else step.reasoning, _QUOTE)
    got = clip(feedback.complaint or step.result or "", _QUOTE)
    return Attempt(mark.tool, mark.call.kind, said, got, feedback.outcome, feedback.cause)


def _resolves(mark: Mark, attempt: Attempt) -> bool:
    """Whether this step is much the same call as the attempt, and at last went through."""
    if mark.tool != attempt.tool or mark.feedback.outcome not in ("ok", "silent", "finished"):
        return False
    before, now = set(split_words(attempt.call)), set(split_words(clip(mark.call.text, _QUOTE)))
    return attempt.outcome in ("failed", "miss", "pending") and len(before & now) >= 0.6 * len(
        before
    )


def _check_names(disabled: list[str]) -> None:
    for name in disabled:
        if name not in DETECTOR_NAMES:
            choices = difflib.get_close_matches(name, DETECTOR_NAMES, n=1) or DETECTOR_NAMES
            raise UsageError(f"disabled_detectors: no detector '{name}'; try {', '.join(choices)}")


@functools.cache
def _parts_adapter() -> TypeAdapter[tuple[_State, History, Trends]]:
    return TypeAdapter(tuple[_State, History, Trends])
