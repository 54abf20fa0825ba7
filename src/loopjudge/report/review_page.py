"""The review page: each run is rendered here, and review*.js shows one at a time."""

import base64
import gzip
import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from loopjudge.report import wording
from loopjudge.report.cycles import cycles_html
from loopjudge.report.pages import render_page, write_page
from loopjudge.report.pieces import shortened, with_step_links
from loopjudge.report.sampling import Sampling
from loopjudge.safe_text import excerpt
from loopjudge.trace import Trace
from loopjudge.verdict import Episode, Label, Row

DEFAULT_MAX_CHARS = 1500
LABELS_FORMAT = "loopjudge-labels/1"

_MOST_TICKS = 300
_CHOICES: dict[Label, tuple[str, str]] = {
    "doom_loop": (
        "Doom loop",
        "Repeated attempts leave the outcome where it was, and nothing relevant changed in inputs,"
        " environment, information or strategy. Five attempts is the usual threshold.",
    ),
    "suspected_loop": (
        "Suspected loop",
        "It has that shape, but the trace hides what is needed to say that nothing changed.",
    ),
    "benign_retry": ("Retry", "Bounded retries of a transient failure, with sensible delays."),
    "benign_polling": ("Polling", "Status checks, at a sensible pace, on something under way."),
    "benign_hypothesis_testing": (
        "Hypothesis testing",
        "Each attempt rules something out or uses new evidence.",
    ),
    "progressing": ("Progressing", "None of the others, including failures that keep changing."),
}


@dataclass(frozen=True)
class Entry:
    """A run as the page holds it."""

    listing: dict[str, Any]
    packed_html: str
    """Gzipped, in base64: hundreds of runs fit a few megabytes, and only one is ever laid out."""
    identity: str
    """Depends on the run and not on its verdict, so labels outlast a change of judge."""


def page_entry(row: Row, trace: Trace, max_chars: int = DEFAULT_MAX_CHARS) -> Entry:
    episodes = sorted(row.episodes, key=lambda episode: episode.start_step)
    html = render_page(
        "review_run.html.j2",
        row=row,
        trace=trace,
        episodes=episodes,
        longest=max(episodes, key=lambda episode: episode.cycle_count, default=None),
        lanes=_lanes(episodes),
        repeats=_repeats(trace),
        steps_a_tick=math.ceil(len(trace.steps) / _MOST_TICKS) or 1,
        max_chars=max_chars,
        names={label: name for label, (name, _) in _CHOICES.items()},
        wording=wording,
        excerpt=excerpt,
        shortened=shortened,
        with_step_links=with_step_links,
        cycles_html=cycles_html,
    )
    listing = {
        "id": row.id,
        "title": excerpt(row.id, 300),
        "task": excerpt(trace.task, 300),
        "size": wording.run_size(row),
        "steps": len(trace.steps),
        "verdict": row.label,
    }
    packed = base64.b64encode(gzip.compress(html.encode(), 6, mtime=0)).decode()
    return Entry(listing, packed, _digest([row.id, *(repr(step) for step in trace.steps)]))


def write_review_page(
    path: Path, entries: list[Entry], sampling: Sampling = "all", *, show_verdicts: bool = False
) -> None:
    # Browsers give all local files one storage. A run's labels are kept under the path that its
    # page was written to, which keeps pages apart, and lets a page be moved or written again.
    review = {
        "storageKey": _digest([str(path.resolve()), sampling]),
        # Showing all verdicts does not carry over to a new set of runs at the same path.
        "edition": _digest([str(show_verdicts), *(entry.identity for entry in entries)]),
        "name": path.stem,
        "format": LABELS_FORMAT,
        "sampling": sampling,
        "showVerdicts": show_verdicts,
        "names": {label: name for label, (name, _) in _CHOICES.items()},
        "runs": [e.listing | {"key": e.identity, "html": e.packed_html} for e in entries],
    }
    write_page(path, render_page("review.html.j2", review=review, choices=_CHOICES))


def _lanes(episodes: list[Episode]) -> list[int]:
    """For each episode, in order of start, a row of the timeline in which it overlaps no other."""
    lanes = []
    ends: dict[int, int] = {}
    for episode in episodes:
        lane = next((lane for lane, end in ends.items() if end < episode.start_step), len(ends))
        ends[lane] = episode.end_step
        lanes.append(lane)
    return lanes


def _repeats(trace: Trace) -> dict[int, tuple[str, int]]:
    """For each step that repeats an earlier one: what is repeated, and from which step."""
    first: dict[tuple[str | None, ...], int] = {}
    repeats = {}
    for number, step in enumerate(trace.steps, start=1):
        call = (step.tool, wording.call_text(step))
        if (earlier := first.setdefault(call, number)) < number:
            repeats[number] = ("message" if step.tool is None else "call", earlier)
        earlier = first.setdefault((*call, step.result), number)
        if earlier < number and step.result is not None:
            repeats[number] = ("call and result", earlier)
    return repeats


def _digest(texts: list[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()[:16]
