"""Writes up an episode that the screen has followed. It claims only what the steps show."""

from itertools import pairwise

from loopjudge.judge.advice import advise
from loopjudge.judge.measure import measure_usage
from loopjudge.safe_text import excerpt
from loopjudge.screen.chains import FIRST_KEPT, End
from loopjudge.screen.patterns import PATTERNS
from loopjudge.screen.screen import Track
from loopjudge.verdict import Change, Changes, Cycle, Episode

_STILL_ONGOING_TURNS = 3


def describe(track: Track, now: End) -> Episode:
    ruling, first, last = track.ruling, track.ends[0], track.ends[-1]
    spans, patterns = _spans(track), [name for name in PATTERNS if name in track.patterns]
    ending = track.ending
    idle_turns = now.usage.turns - track.unmoved.usage.turns
    lap = (last.usage.turns - first.usage.turns) // max(track.count - 1, 1)
    has_left = idle_turns > max(_STILL_ONGOING_TURNS, lap) and not track.is_current(now)
    # All of a message that repeats itself is waste, and not just what follows a first cycle.
    unwasted = track.opening if patterns[0] == "chanting" else first.usage
    return Episode(
        id=track.id,
        label=ruling.label,
        confidence=round(ruling.probability if ruling.is_loop else 1 - ruling.probability, 2),
        loop_probability=round(ruling.probability, 3),
        reason=f"{track.count} times, {PATTERNS[patterns[0]]}. {ruling.why}".strip(),
        below_threshold=not track.counts,
        outcome=_outcome(track),
        detectors=patterns,
        start_step=spans[0][0],
        end_step=last.usage.steps,
        detected_step=track.detected_step,
        cycle_count=track.count,
        cycles=[
            Cycle(start_step=start, end_step=end, knew=_knew(track, start) if index else "")
            for index, (start, end) in enumerate(spans)
        ],
        feedback=_feedback(track),
        stopping_condition=ruling.limit,
        changes=_changes(track),
        progress_measure=f"After the first cycle, {last.news - first.news} steps brought new "
        f"information and {last.changes - first.changes} made a new change.",
        ending="moved_on" if ending == "ongoing" and has_left else ending,
        advice=advise(track, patterns),
        **measure_usage(track.opening, unwasted, last.usage),
    )


def _spans(track: Track) -> list[tuple[int, int]]:
    """The first and last step of each cycle that is kept."""
    ends = [end.usage.steps for end in track.ends]
    spans = list(zip([track.opening.steps + 1, *(end + 1 for end in ends)], ends, strict=False))
    if track.count > len(ends) > FIRST_KEPT:
        del spans[FIRST_KEPT]  # it would stretch over the cycles that were dropped
    return spans


def _outcome(track: Track) -> str:
    tool, call = track.attempt.tool or "Say", track.attempt.call
    return excerpt(call if call.startswith(tool) else f"{tool}: {call}".removesuffix(": "))


def _feedback(track: Track) -> str:
    attempt = track.attempt
    if attempt.outcome == "hidden":
        return "(not recorded)"
    return excerpt(attempt.feedback, 240) or ("(no output)" if attempt.tool else "(none)")


def _knew(track: Track, start_step: int) -> str:
    earlier = [end for end in track.ends if end.usage.steps < start_step]
    if track.attempt.outcome == "hidden":
        return "Not visible in the trace."
    knew = f"The feedback of step {earlier[-1].usage.steps}"
    if earlier[-1].news > earlier[0].news:
        return f"{knew}, and what it had learned since step {earlier[0].usage.steps}."
    if len(earlier) > 1:
        return f"{knew}, which added nothing to that of step {earlier[0].usage.steps}."
    return f"{knew}."


def _changes(track: Track) -> Changes:
    ends, ruling = track.ends, track.ruling
    cited = [end.usage.steps for end in (*ends[:2], *ends[2:][-1:])]
    learned = [b.usage.steps for a, b in pairwise(ends) if b.news > a.news][:5]
    edited = [b.usage.steps for a, b in pairwise(ends) if b.changes > a.changes][:5]
    same_calls = "repeated_cycle" in track.patterns or track.attempt.is_repeat

    def same(note: str) -> Change:
        return Change(status="unchanged", steps=cited, note=note)

    def moved(steps: list[int], note: str, otherwise: str) -> Change:
        if steps and not ruling.is_loop:
            return Change(status="changed", steps=steps, note=note)
        return same(f"{note} The attempts came round all the same." if steps else otherwise)

    hidden = Change(status="not_visible", steps=cited, note="The trace does not show it.")
    calls = "The same calls." if same_calls else "The calls differ, with no visible effect."
    changes = {
        "inputs": moved(edited, "The agent made changes before these steps.", calls),
        "environment": same("It answered much as before."),
        "information": moved(learned, "Something new was seen by these steps.", "Nothing new."),
        "strategy": same("Much the same approach."),
    }
    if ruling.label == "suspected_loop":
        changes["environment"] = hidden
        changes["information"] = changes["information"] if ruling.waiting else hidden
    elif ruling.label in ("benign_polling", "benign_retry"):
        changes["environment"] = Change(status="changed", steps=cited, note="Time passed.")
    elif not ruling.is_loop and not same_calls:
        changes["inputs"] = Change(status="changed", steps=cited, note="Each call differs.")
    return Changes(**changes)
