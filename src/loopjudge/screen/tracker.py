"""Groups marked steps into series of cycles, and overlapping series into episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from loopjudge.screen.detectors import Detector
from loopjudge.screen.marks import Mark
from loopjudge.screen.series import FEWEST_RECORDED, Attempt, Ruling, Series, Track
from loopjudge.screen.totals import Totals, Usage
from loopjudge.verdict import EpisodeEnding

Rule = Callable[[Series], Ruling]

_MOST_SERIES = 640
_SWEEP_STEPS = 40
_RECENT = 48


@dataclass(slots=True)
class Tracker:
    totals: Totals = field(default_factory=Totals)
    recent: list[Usage] = field(default_factory=lambda: [Usage()])
    series: dict[int, Series] = field(default_factory=dict)
    """By key, least recently extended first."""
    open: list[Track] = field(default_factory=list)
    closed: list[Track] = field(default_factory=list)
    episode_count: int = 0

    def advance(self, totals: Totals) -> None:
        self.totals = totals
        self.recent.append(totals.usage)
        del self.recent[:-_RECENT]
        if totals.usage.steps % _SWEEP_STEPS == 0:
            alive = [(key, series) for key, series in self.series.items() if series.lives(totals)]
            self.series = dict(alive[-_MOST_SERIES:])

    def count(
        self, mark: Mark, attempt: Attempt, detectors: Sequence[Detector], rule: Rule, fewest: int
    ) -> None:
        """Add the step to each series that it continues, and start the others afresh. A series is
        ruled on from its `fewest`th cycle."""
        now, before, is_news = self.totals, self.recent[-2], mark.gain == "information"
        for detector in detectors:
            key = detector.key(mark)
            if key is None:
                continue
            key ^= detector.salt
            series = self.series.pop(key, None)
            if series is None or not series.lives(now, ends_in_news=is_news):
                self.series[key] = Series(key, detector.name, attempt, [now], before)
                continue
            self.series[key] = series
            if series.extend(now):
                if series.count == 2:
                    series.opening = self._opening(series)
                series.same_call &= attempt.call == series.attempt.call
                series.attempt = attempt
                if series.count >= fewest:
                    self.grow(series, rule)

    def grow(self, series: Series, rule: Rule) -> None:
        """Rule on a series that has gained a cycle, and give it to its episode."""
        ruling = rule(series)

        if not series.is_loop or _is_still_a_loop(series, ruling):
            series.ruling = ruling
        if series.count >= FEWEST_RECORDED or series.counts:
            self._track_for(series).take(series, self.totals)

    def close_ended(self) -> None:
        """Close each episode whose loop was broken, or of which no series can go on."""
        for track in list(self.open):
            broken = track.lead.is_loop and not track.is_current(self.totals)
            candidates = (s for s in self._members(track) if s.is_loop or not broken)
            if not any(series.lives(self.totals, turns_ahead=1) for series in candidates):
                self._close(track, "moved_on")

    def close_all(self, ending: EpisodeEnding) -> None:
        for track in list(self.open):
            self._close(track, ending)
        self.series.clear()

    def _members(self, track: Track) -> list[Series]:
        found = (self.series.get(key) for key in track.members)
        members = [series for series in found if series and series.episode_id == track.id]
        track.members = [series.key for series in members]
        return members

    def _close(self, track: Track, ending: EpisodeEnding) -> None:
        self.open.remove(track)
        self.closed.append(track)
        if track.ending == "ongoing":
            track.ending = ending
        for series in self._members(track):
            del self.series[series.key]

    def _track_for(self, series: Series) -> Track:
        began = series.ends[0].usage.steps
        for track in self.open:
            if track.id == series.episode_id:
                return track
        for track in self.open:
            if track.latest.usage.steps >= began or track.is_current(self.totals):
                return track
        self.episode_count += 1
        self.open.append(Track(self.episode_count, series, self.totals))
        return self.open[-1]

    def _opening(self, series: Series) -> Usage:
        """The first cycle is taken to be as long as the second, as far back as is remembered."""
        first, second = (totals.usage.steps for totals in series.ends)
        earliest = self.recent[0].steps
        if earliest >= first:
            return series.opening
        return self.recent[max(first - (second - first) - earliest, 0)]


def _is_still_a_loop(series: Series, ruling: Ruling) -> bool:
    """A series that has been a loop keeps its ruling unless the new one is as grave."""
    return series.count >= ruling.threshold and ruling.label in (series.ruling.label, "doom_loop")
