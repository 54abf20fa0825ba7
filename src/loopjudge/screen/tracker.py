"""Groups marked steps into series of cycles, and overlapping series into episodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from loopjudge.screen.detectors import Detector
from loopjudge.screen.marks import Mark
from loopjudge.screen.series import FEWEST_RECORDED, Attempt, Ruling, Series, Track
from loopjudge.screen.totals import Totals, Usage
from loopjudge.verdict import EpisodeEnding

Rule = Callable[[Series], Ruling]

_MOST_SERIES = 160
_LONGEST_CYCLE = 24


@dataclass(slots=True)
class Tracker:
    totals: Totals = field(default_factory=Totals)
    recent: list[Usage] = field(default_factory=lambda: [Usage()])
    series: dict[str, Series] = field(default_factory=dict)
    """Least recently extended first."""
    open: list[Track] = field(default_factory=list)
    closed: list[Track] = field(default_factory=list)
    episode_count: int = 0

    def advance(self, totals: Totals) -> None:
        self.totals = totals
        self.recent.append(totals.usage)
        del self.recent[: -2 * _LONGEST_CYCLE]

    def count(
        self, mark: Mark, attempt: Attempt, detectors: Iterable[Detector], rule: Rule
    ) -> None:
        """Add the step to each series that it continues, and start the others afresh."""
        now = self.totals
        for detector in detectors:
            key = detector.key(mark)
            if key is None:
                continue
            name = f"{detector.name} {key}"
            series = self.series.pop(name, None)
            if series is None or not series.lives(now, ends_in_news=mark.gain == "information"):
                series = Series(detector.name, attempt, [now], self._usage_before(now, 1))
            elif series.extend(now):
                if series.count == 2:
                    # The first cycle is taken to be as long as the second.
                    length = now.usage.steps - series.ends[0].usage.steps
                    series.opening = self._usage_before(series.ends[0], length)
                series.same_call &= attempt.call == series.attempt.call
                series.attempt = attempt
                self.grow(series, rule)
            self.series[name] = series
        while len(self.series) > _MOST_SERIES:
            del self.series[next(iter(self.series))]

    def grow(self, series: Series, rule: Rule) -> None:
        """Rule on a series that has gained a cycle, and give it to its episode."""
        if series.count < FEWEST_RECORDED - 1:
            return
        ruling = rule(series)
        if not series.is_loop or (series.count >= ruling.threshold and _keeps(series, ruling)):
            series.ruling = ruling
        if series.count >= FEWEST_RECORDED or series.counts:
            self._track_for(series).take(series, self.totals)

    def close_ended(self) -> None:
        """Close each episode whose loop was broken, or of which no series can go on."""
        for track in list(self.open):
            members = (s for s in self.series.values() if s.episode_id == track.id)
            alive = [series for series in members if series.lives(self.totals, turns_ahead=1)]
            if track.lead.is_loop and not track.is_current(self.totals):
                alive = [series for series in alive if series.is_loop]
            if not alive:
                self._close(track, "moved_on")

    def close_all(self, ending: EpisodeEnding) -> None:
        for track in list(self.open):
            self._close(track, ending)
        self.series.clear()

    def _close(self, track: Track, ending: EpisodeEnding) -> None:
        self.open.remove(track)
        self.closed.append(track)
        if track.ending == "ongoing":
            track.ending = ending
        self.series = {name: s for name, s in self.series.items() if s.episode_id != track.id}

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

    def _usage_before(self, end: Totals, length: int) -> Usage:
        first = self.recent[0].steps
        return self.recent[max(end.usage.steps - min(length, _LONGEST_CYCLE) - first, 0)]


def _keeps(series: Series, ruling: Ruling) -> bool:
    """A series that has been a loop stays one."""
    return ruling.label in (series.ruling.label, "doom_loop")
