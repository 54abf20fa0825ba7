"""An episode's cycles side by side, with what differs from an earlier cycle marked."""

from collections.abc import Callable
from dataclasses import dataclass

from markupsafe import Markup

from loopjudge.report.pages import render_page
from loopjudge.report.pieces import Piece, compared, shortened
from loopjudge.report.wording import (
    call_text,
    first_and_last_cycles,
    missing_result,
    result_text,
    step_span,
    tool_name,
)
from loopjudge.trace import Step, Trace
from loopjudge.verdict import Episode

_STEPS_A_CYCLE = 8
_TEXT_LIMIT = 500


@dataclass(frozen=True)
class Side:
    """A call or a result, set against that of the earlier step `other`."""

    pieces: list[Piece]
    other: int | None = None
    same: bool = False


@dataclass(frozen=True)
class Cell:
    number: int
    tool: str
    failed: bool
    call: Side
    result: Side | None


@dataclass(frozen=True)
class Column:
    number: int
    span: str
    cells: list[Cell]
    steps_left_out: int


def cycles_html(trace: Trace, episode: Episode, *, link_steps: bool = False) -> Markup:
    """With `link_steps`, step n links to `#step-n`."""
    columns = compare_cycles(trace, episode)
    if not columns:
        return Markup()
    context = {"columns": columns, "cycle_count": episode.cycle_count, "link_steps": link_steps}
    return Markup(render_page("cycles.html.j2", **context))


def compare_cycles(trace: Trace, episode: Episode) -> list[Column]:
    """The first cycles and the last. Steps that the trace does not have are left out."""
    columns = []
    earlier: list[int] = []
    for number, cycle in first_and_last_cycles(episode):
        steps = range(max(cycle.start_step, 1), min(cycle.end_step, len(trace.steps)) + 1)
        shown = list(steps)
        del shown[_STEPS_A_CYCLE - 1 : -1]  # the last step holds the feedback, so it stays
        if shown:
            cells = [_cell(trace, step, earlier) for step in shown]
            span = step_span(cycle.start_step, cycle.end_step)
            columns.append(Column(number, span, cells, len(steps) - len(shown)))
            earlier += shown
    return columns


def _cell(trace: Trace, number: int, earlier: list[int]) -> Cell:
    step = trace.steps[number - 1]
    peers = {n: trace.steps[n - 1] for n in earlier if trace.steps[n - 1].tool == step.tool}
    result: Side | None = None
    if result_text(step):
        result = _side(step, peers, result_text)
    elif step.tool is not None:
        result = Side([("note", missing_result(step))])
    return Cell(number, tool_name(step), bool(step.error), _side(step, peers, call_text), result)


def _side(step: Step, peers: dict[int, Step], text_of: Callable[[Step], str]) -> Side:
    """Set against the first peer that is the same, or else the latest of those most like it."""
    text = text_of(step)
    texts = {number: text_of(peer) for number, peer in peers.items()}
    if twins := [number for number, other in texts.items() if other == text]:
        return Side(shortened(text, _TEXT_LIMIT), min(twins), same=True)
    if not texts:
        return Side(shortened(text, _TEXT_LIMIT))
    words = _words(text)
    nearest = min(texts, key=lambda number: (len(words ^ _words(texts[number])), -number))
    return Side(compared(texts[nearest], text, _TEXT_LIMIT), nearest)


def _words(text: str) -> set[str]:
    return set(text[: 10 * _TEXT_LIMIT].split())
