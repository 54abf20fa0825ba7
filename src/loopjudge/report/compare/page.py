"""The comparison as one HTML file."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor
from pathlib import Path

from markupsafe import Markup

from loopjudge.agreement.comparison import Comparison
from loopjudge.agreement.matching import Pair
from loopjudge.agreement.runs import find_runs
from loopjudge.readers import TableOptions
from loopjudge.report.compare import words
from loopjudge.report.cycles import cycles_html
from loopjudge.report.pages import render_page
from loopjudge.report.wording import call_text, missing_result, result_text, step_span, tool_name
from loopjudge.safe_text import excerpt
from loopjudge.trace import Trace
from loopjudge.verdict import LABELS, Episode

# Beyond this many disagreements a judge, the page would be too large to open.
_WITH_CYCLES = 200
_STEPS_SHOWN = 15
_BARS = 20


@dataclass(frozen=True)
class Evidence:
    """What a disagreement opens on."""

    episode: Episode | None
    cycles: Markup
    steps: list[tuple[int, str, str, str]]
    """Number, tool, call and result, for a run in which the cycles do not tell the story."""
    trace: Trace | None


def comparison_page(comparison: Comparison, runs: Sequence[Path], options: TableOptions) -> str:
    """`runs` are where to look for the traces, ahead of each row's `source`."""
    evidence = {}
    for judge in comparison.judges:
        rows = [pair.row for pair in judge.disagreements[:_WITH_CYCLES]]
        traces = find_runs(rows, runs, options, beside=Path(judge.file))
        evidence[judge.name] = [
            _evidence(pair, traces.get(pair.row.id)) for pair in judge.disagreements
        ]
    return render_page(
        "compare.html.j2",
        comparison=comparison,
        evidence=evidence,
        with_cycles=_WITH_CYCLES,
        words=words,
        histogram=_histogram,
        step_span=step_span,
        excerpt=excerpt,
    )


def _evidence(pair: Pair, trace: Trace | None) -> Evidence:
    episode = _episode_at_issue(pair)
    if trace is None:
        return Evidence(episode, Markup(), [], None)
    cycles = cycles_html(trace, episode) if episode else Markup()
    steps = []
    if not cycles or words.mistake(pair) == "missed loop":
        last = len(trace.steps)
        if pair.labelled.step is not None:
            last = min(last, max(int(pair.labelled.step) + 3, _STEPS_SHOWN))
        for number in range(max(last - _STEPS_SHOWN, 0) + 1, last + 1):
            step = trace.steps[number - 1]
            result = excerpt(result_text(step)) or f"({missing_result(step)})"
            steps.append((number, tool_name(step), excerpt(call_text(step)), result))
    return Evidence(episode, cycles, steps, trace)


def _episode_at_issue(pair: Pair) -> Episode | None:
    """The one behind a loop verdict; else the one at the labelled step; else the weightiest."""
    step = pair.labelled.step

    def rank(episode: Episode) -> tuple[bool, bool, bool, int, int]:
        at_step = step is not None and episode.start_step <= step <= episode.end_step
        seriousness = LABELS.index(episode.label)
        return (
            not episode.is_loop,
            not at_step and not episode.is_loop,
            episode.below_threshold,
            seriousness,
            -episode.cycle_count,
        )

    return min(pair.row.episodes, key=rank, default=None)


def _histogram(values: Sequence[float]) -> list[tuple[int, int]]:
    """Bars of equal width that always take in zero: each one's lowest value, and its count."""
    low, high = min(*values, 0), max(*values, 0)
    size = ceil((high - low + 1) / _BARS)
    counts = Counter(floor(value / size) for value in values)
    return [(bar * size, counts[bar]) for bar in range(floor(low / size), floor(high / size) + 1)]
