"""The rules: which label a series of cycles earns, from the screen's evidence alone."""

import math
from itertools import pairwise

from loopjudge.config import Settings
from loopjudge.screen.detectors import BY_NAME, CHANTING, STALL
from loopjudge.screen.limits import Limit
from loopjudge.screen.series import Ruling, Series

# The model's own turn takes a few seconds, so shorter gaps show no deliberate delay.
_RETRY_SECONDS = 5
_POLL_SECONDS = 30
_BUSY_POLL_SECONDS = 1
_RETRY_PATIENCE = 2
_MOVING_PATIENCE = 2.4
_LONGEST_WAIT = 6


def rule(series: Series, settings: Settings, limits: list[Limit]) -> Ruling:
    detector, attempt = BY_NAME[series.detector], series.attempt
    cycles = settings.tool_cycles.get(attempt.tool, settings.min_cycles)
    needed = max(settings.stall_steps, 2 * cycles) if detector is STALL else cycles
    hidden = _in_every_cycle(series, "hidden")
    patience = detector.patience
    if math.isinf(patience) or _share_of_new(series) > detector.most_new:
        excuse = _requested(series, cycles, limits) or _retry(series, cycles, limits)
        return excuse or _with_news(series, cycles)
    if detector is CHANTING:
        return Ruling("doom_loop", 0.9, "", cycles)
    excuse = (
        _requested(series, needed, limits)
        or _retry(series, needed, limits)
        or _polling(series, needed, settings, limits)
        or _narrowing(series, needed)
    )
    if excuse:
        return excuse
    if hidden and attempt.kind == "move" and series.same_call:
        patience = _MOVING_PATIENCE  # the place probably moves on, though the trace cannot show it
    loop_at = math.ceil(needed * patience)
    if series.count < loop_at and patience > 1:
        return Ruling(
            detector.until_then, 0.55, "Each attempt may still rule something out.", needed
        )
    confidence = min(0.75 + 0.03 * (series.count - loop_at), 0.98)
    if hidden:
        why = "The trace hides the results, so it cannot show whether anything changed."
        return Ruling("suspected_loop", max(confidence - 0.15, 0.4), why, loop_at)
    why = "Nothing changed that would justify expecting another result."
    return Ruling("doom_loop", max(confidence, 0.5), why, loop_at)


def _with_news(series: Series, cycles: int) -> Ruling:
    label = BY_NAME[series.detector].until_then
    if label == "benign_polling":
        only_looks = series.attempt.outcome == "pending" or series.attempt.kind == "read"
        if not only_looks and not _is_paced(series):
            return Ruling("progressing", 0.7, "Each call moved something on.", cycles)
        return Ruling(label, 0.85, "It was still under way.", cycles, waiting=True)
    return Ruling(label, 0.6, "New information or changes came between the attempts.", cycles)


def _requested(series: Series, cycles: int, limits: list[Limit]) -> Ruling | None:
    """Repeats that the task asked for are samples."""
    if not series.same_call or series.attempt.cause == "malformed":
        return None
    asked = _largest(limits, "repeats")
    if asked is None or asked.amount < max(cycles, series.count):
        return None
    why = f"The task asks for {asked.amount} repeats."
    return Ruling("benign_hypothesis_testing", 0.85, why, cycles, limit=asked.quote)


def _narrowing(series: Series, cycles: int) -> Ruling | None:
    if series.attempt.cause in ("permanent", "malformed") or not _mostly(series, "narrowed"):
        return None
    return Ruling("benign_hypothesis_testing", 0.7, "Each attempt narrows the search.", cycles)


def _retry(series: Series, cycles: int, limits: list[Limit]) -> Ruling | None:
    """Bounded retries of a transient failure, with delays or at an unknown pace."""
    if series.attempt.cause in ("permanent", "malformed", "overflow"):
        return None
    stated = _largest(limits, "retries")
    gaps = _seconds_between(series)
    backs_off = len(gaps) > 1 and gaps == sorted(gaps) and gaps[-1] >= max(2 * gaps[0], 2)
    pauses = _mostly(series, "pauses")
    if _in_every_cycle(series, "transient"):
        sensible = pauses or not gaps or backs_off or sum(gaps) >= _RETRY_SECONDS * len(gaps)
    else:
        # A timeout or an unknown error counts as transient only if the agent treats it so.
        excusable = stated is not None or series.attempt.cause in ("slow", "server")
        waits = (
            pauses
            or backs_off
            or (stated is not None and min(gaps, default=0) >= 2 * _RETRY_SECONDS)
        )
        sensible = series.attempt.outcome in ("failed", "miss") and excusable and waits
    bound = stated.amount + 1 if stated and stated.amount >= cycles else _RETRY_PATIENCE * cycles
    if not sensible or series.count > bound:
        return None
    why = "The failure is transient, and the retries are spaced and bounded."
    if not gaps and not pauses:
        why = "The failure is transient and the retries are bounded; their pace is unknown."
    return Ruling("benign_retry", 0.8, why, cycles, limit=stated.quote if stated else None)


def _polling(series: Series, cycles: int, settings: Settings, limits: list[Limit]) -> Ruling | None:
    attempt = series.attempt
    is_compacting = series.detector == "context_overflow"
    if attempt.outcome == "failed" or attempt.kind in ("edit", "talk") or is_compacting:
        return None
    looks = series.same_call and attempt.outcome in ("ok", "silent", "miss")
    only_waits = attempt.kind == "wait" and attempt.outcome != "hidden"
    watching = _is_paced(series) and looks and attempt.kind != "action"
    if not (_in_every_cycle(series, "pending") or watching or only_waits):
        return None
    first, last = series.ends[0].usage.time, series.ends[-1].usage.time
    seconds = last - first if first is not None and last is not None else 0.0
    has_pace = seconds >= _BUSY_POLL_SECONDS * (series.count - 1)
    # A job announced as taking longer gets that time, up to several times the usual limit.
    announced = _largest(limits, "seconds")
    allowed = max(
        settings.poll_seconds,
        min(announced.amount if announced else 0, _LONGEST_WAIT * settings.poll_seconds),
    )
    if seconds > allowed or (not has_pace and series.count > settings.poll_count):
        why = "The polling has gone on too long with no visible change."
        return Ruling("suspected_loop", 0.65, why, cycles, waiting=True)
    why = "These are status checks on something still under way."
    return Ruling("benign_polling", 0.8, why, cycles, waiting=True)


def _largest(limits: list[Limit], unit: str) -> Limit | None:
    return max((limit for limit in limits if limit.unit == unit), default=None)


def _is_paced(series: Series) -> bool:
    return _mostly(series, "pauses") or min(_seconds_between(series), default=0) >= _POLL_SECONDS


def _share_of_new(series: Series) -> float:
    first, last = series.ends[0], series.ends[-1]
    new = last.news - first.news + last.changes - first.changes
    return new / max(last.usage.steps - first.usage.steps, 1)


def _cycles_with(series: Series, total: str) -> list[bool]:
    return [getattr(b, total) > getattr(a, total) for a, b in pairwise(series.ends[-5:])]


def _in_every_cycle(series: Series, total: str) -> bool:
    return all(_cycles_with(series, total))


def _mostly(series: Series, total: str) -> bool:
    cycles = _cycles_with(series, total)
    return 2 * sum(cycles) > len(cycles)


def _seconds_between(series: Series) -> list[float]:
    times = [totals.usage.time for totals in series.ends[-5:]]
    return [b - a for a, b in pairwise(times) if a is not None and b is not None]
