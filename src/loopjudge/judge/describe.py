"""Writes up an episode that the screen tracked and the rules labelled."""

from itertools import pairwise

from loopjudge.config import Settings
from loopjudge.judge.advice import advise
from loopjudge.judge.measure import measure_usage
from loopjudge.safe_text import excerpt
from loopjudge.screen.detectors import BY_NAME, STALL
from loopjudge.screen.series import Series, Track
from loopjudge.screen.totals import Totals
from loopjudge.verdict import Change, Changes, Cycle, Episode

_STILL_ONGOING_TURNS = 3


def describe(track: Track, now: Totals, settings: Settings) -> Episode:
    lead = track.lead
    first, last = lead.ends[0], lead.ends[-1]
    spans = lead.spans()
    feedback = _feedback(lead)
    ending = track.ending
    idle_turns = now.usage.turns - track.latest.usage.turns
    if ending == "ongoing" and not track.is_current(now) and idle_turns > _STILL_ONGOING_TURNS:
        ending = "moved_on"
    return Episode(
        id=track.id,
        label=lead.ruling.label,
        confidence=round(lead.ruling.confidence, 2),
        reason=f"{lead.count} times, {BY_NAME[lead.detector].says}. {lead.ruling.why}".strip(),
        below_threshold=not lead.counts,
        outcome=_outcome(lead),
        detectors=_detectors(track, settings),
        start_step=spans[0][0],
        end_step=last.usage.steps,
        detected_step=track.detected_step,
        cycle_count=lead.count,
        cycles=[
            Cycle(start_step=start, end_step=end, knew=_knew(lead, start) if index else "")
            for index, (start, end) in enumerate(spans)
        ],
        feedback=feedback,
        stopping_condition=lead.ruling.limit,
        changes=_changes(lead),
        progress_measure=f"After the first cycle, {last.news - first.news} steps brought new "
        f"information and {last.changes - first.changes} made a new change.",
        ending=ending,
        advice=advise(lead, track.detectors),
        **measure_usage(lead.opening, first.usage, last.usage),
    )


def _outcome(lead: Series) -> str:
    tool, call = lead.attempt.tool or "Say", lead.attempt.call
    return excerpt(call if call.startswith(tool) else f"{tool}: {call}".removesuffix(": "))


def _feedback(lead: Series) -> str:
    if lead.attempt.outcome == "hidden":
        return "(not recorded)"
    return excerpt(lead.attempt.feedback, 240) or ("(no output)" if lead.attempt.tool else "(none)")


def _knew(lead: Series, start_step: int) -> str:
    earlier = [totals for totals in lead.ends if totals.usage.steps < start_step]
    if lead.attempt.outcome == "hidden":
        return "Not visible in the trace."
    knew = f"The feedback of step {earlier[-1].usage.steps}"
    if earlier[-1].news > earlier[0].news:
        return f"{knew}, and what it had learned since step {earlier[0].usage.steps}."
    if len(earlier) > 1:
        return f"{knew}, which added nothing to that of step {earlier[0].usage.steps}."
    return f"{knew}."


def _detectors(track: Track, settings: Settings) -> list[str]:
    first, last = track.lead.ends[0], track.lead.ends[-1]
    barren = (first.news, first.changes) == (last.news, last.changes)
    stalled = barren and last.usage.turns - first.usage.turns >= settings.stall_steps
    names = [name for name in track.detectors if name != STALL.name]
    if (stalled or track.lead.detector == STALL.name) and (
        STALL.name not in settings.disabled_detectors
    ):
        names.append(STALL.name)
    return names


def _changes(lead: Series) -> Changes:
    cited = [totals.usage.steps for totals in (*lead.ends[:2], *lead.ends[2:][-1:])]
    learned = [b.usage.steps for a, b in pairwise(lead.ends) if b.news > a.news][:5]
    edited = [b.usage.steps for a, b in pairwise(lead.ends) if b.changes > a.changes][:5]
    benign = lead.ruling.label not in ("doom_loop", "suspected_loop")

    def same(note: str) -> Change:
        return Change(status="unchanged", steps=cited, note=note)

    def moved(steps: list[int], note: str, otherwise: str) -> Change:
        if steps and benign:
            return Change(status="changed", steps=steps, note=note)
        return same(f"{note} It did not move the outcome." if steps else otherwise)

    hidden = Change(status="not_visible", steps=cited, note="The trace does not show it.")
    calls = "The same calls." if lead.same_call else "The calls differ, to no effect."
    changes = {
        "inputs": moved(edited, "The agent made changes before these steps.", calls),
        "environment": same("It answered as before."),
        "information": moved(learned, "Something new was seen by these steps.", "Nothing new."),
        "strategy": same("The same approach."),
    }
    if lead.ruling.label == "suspected_loop":
        changes["environment"] = hidden
        changes["information"] = changes["information"] if lead.ruling.waiting else hidden
    elif lead.ruling.label in ("benign_polling", "benign_retry"):
        changes["environment"] = Change(status="changed", steps=cited, note="Time passed.")
    elif benign and not lead.same_call:
        changes["inputs"] = Change(status="changed", steps=cited, note="Each call differs.")
    return Changes(**changes)
