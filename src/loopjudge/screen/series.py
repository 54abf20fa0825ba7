"""A series of attempts at one thing, and the episode that overlapping series form."""

from dataclasses import dataclass, field
from typing import NamedTuple

from loopjudge.screen.calls import Kind
from loopjudge.screen.detectors import BY_NAME, DETECTOR_NAMES, Gap
from loopjudge.screen.feedback import Cause, Outcome
from loopjudge.screen.totals import Totals, Usage
from loopjudge.verdict import LABELS, LOOP_LABELS, EpisodeEnding, Label

FEWEST_RECORDED = 3
_FIRST_KEPT = 6
_MOST_KEPT = 30
_LONGEST_GAP = 24
_LONGEST_LAP = 100


class Ruling(NamedTuple):
    """The rules' reading of a series."""

    label: Label = "progressing"
    confidence: float = 0.5
    why: str = ""
    threshold: int = 0
    """The number of cycles at which this label counts."""
    waiting: bool = False
    limit: str | None = None
    """A stated number of tries that the series was held against."""


_NO_RULING = Ruling()


class Attempt(NamedTuple):
    """The latest attempt of a series, in brief."""

    tool: str
    kind: Kind
    call: str
    feedback: str
    outcome: Outcome
    cause: Cause


@dataclass(slots=True)
class Series:
    key: int
    detector: str
    attempt: Attempt
    ends: list[Totals]
    """The totals at the end of each cycle: the first few, and the latest."""
    opening: Usage
    """The usage before the first cycle."""
    count: int = 1
    grew_at: int = 0
    """The step that last added a cycle."""
    same_call: bool = True
    ruling: Ruling = _NO_RULING
    episode_id: int | None = None

    def lives(self, now: Totals, *, turns_ahead: int = 0, ends_in_news: bool = False) -> bool:
        """Whether an attempt made now would continue the series."""
        last = self.ends[-1]
        turns = now.usage.turns - last.usage.turns + turns_ahead
        news, changes = now.news - last.news, now.changes - last.changes
        gap = Gap(turns, news, changes, now.edits - last.edits, ends_in_news)

        longest = _LONGEST_GAP if news or changes else _LONGEST_LAP
        return turns <= longest and BY_NAME[self.detector].spans(gap)

    def extend(self, now: Totals) -> bool:
        """Add a cycle, unless this call was issued together with the last one."""
        if now.usage.turns == self.ends[-1].usage.turns:
            self.ends[-1] = now
            return False
        self.count, self.grew_at = self.count + 1, now.usage.steps
        self.ends.append(now)
        if len(self.ends) > _MOST_KEPT:
            del self.ends[_FIRST_KEPT]
        return True

    def spans(self) -> list[tuple[int, int]]:
        """The first and last step of each cycle that is kept."""
        ends = [totals.usage.steps for totals in self.ends]
        spans = list(zip([self.opening.steps + 1, *(end + 1 for end in ends)], ends, strict=False))
        if self.count > len(ends) > _FIRST_KEPT:
            del spans[_FIRST_KEPT]  # it would stretch over the cycles that were dropped
        return spans

    @property
    def counts(self) -> bool:
        return self.count >= self.ruling.threshold

    @property
    def is_loop(self) -> bool:
        return self.counts and self.ruling.label in LOOP_LABELS

    @property
    def rank(self) -> tuple[bool, int, int, int]:
        """Higher is more serious."""
        severity = -LABELS.index(self.ruling.label)
        surplus = self.count - self.ruling.threshold
        order = -DETECTOR_NAMES.index(self.detector)
        return self.counts, severity if self.counts else 0, surplus, order


@dataclass(slots=True)
class Track:
    """An episode as the screen follows it. Its most serious series stands for it."""

    id: int
    lead: Series
    latest: Totals
    """The totals when any of its series last grew."""
    members: list[int] = field(default_factory=list)
    """The keys of its series."""
    detectors: list[str] = field(default_factory=list)
    detected_step: int | None = None
    ending: EpisodeEnding = "ongoing"
    fresh_edit: bool = False
    """An edit not made before has come since then, even if it is much like the others."""

    def take(self, series: Series, now: Totals) -> None:
        if series.episode_id != self.id:
            series.episode_id = self.id
            self.members = [*(key for key in self.members if key != series.key), series.key]

        self.latest, self.ending, self.fresh_edit = now, "ongoing", False
        if series.detector not in self.detectors:
            self.detectors.append(series.detector)
        if series.rank > self.lead.rank:
            self.lead = series
        if series.is_loop and self.detected_step is None:
            self.detected_step = now.usage.steps

    def is_current(self, now: Totals) -> bool:
        """Whether nothing new has come since its last cycle."""
        unmoved = (now.news, now.changes) == (self.latest.news, self.latest.changes)
        return unmoved and not self.fresh_edit
