"""One run in the terminal: the verdict, a timeline, and the evidence for each episode."""

from collections.abc import Iterable, Iterator

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from loopjudge.report import wording
from loopjudge.report.terminal import LABEL_STYLES, plain, width
from loopjudge.report.timeline import annotated_timeline
from loopjudge.report.wording import counted, step_span
from loopjudge.safe_text import excerpt
from loopjudge.trace import Step, Trace
from loopjudge.verdict import LABELS, Change, Episode, Row

Field = tuple[str, RenderableType]

_EPISODES_IN_FULL = 3
_EPISODES_LISTED = 10
_CALLS_A_LINE = 6
_SHORTEST_CALL = 16
_NARROW = 60
_NAME_WIDTH = 11
_CHANGE_STYLES = {"changed": "green", "unchanged": "red", "not_visible": "yellow"}


def run_report(row: Row, trace: Trace | None) -> RenderableType:
    if row.label is None or trace is None:
        verdict = Text.assemble(("no verdict", "bold red"), "  ", plain(row.error or ""))
        return Group(plain(row.id, "bold"), verdict)
    parts: list[RenderableType] = [
        Text.assemble(plain(row.id, "bold"), "  ", plain(wording.run_size(row), "dim")),
        Text.assemble(
            (row.label, f"bold {LABEL_STYLES[row.label]}"),
            "  ",
            plain(wording.judged_by(row), "dim"),
        ),
        plain(row.reason),
        "",
    ]
    pointers = (
        {row.detected_step: f"detected at step {row.detected_step}"} if row.detected_step else {}
    )
    parts += annotated_timeline(row, width(), pointers)
    ranked = sorted(row.episodes, key=_seriousness)
    in_full = [e for e in ranked if not e.below_threshold][:_EPISODES_IN_FULL]
    for episode in sorted(in_full, key=lambda e: e.start_step):
        parts += [
            "",
            _heading(episode),
            Padding(fields(_evidence(episode, trace, row)), (0, 0, 0, 2)),
        ]
    if closing := list(_closing(row, ranked[len(in_full) :])):
        parts += ["", fields(closing)]
    return Group(*parts)


def fields(named: Iterable[Field]) -> RenderableType:
    """Names and their values, in two columns where there is room."""
    if width() < _NARROW:
        return Group(*(_unaligned(name, value) for name, value in named))
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="bold", width=_NAME_WIDTH, overflow="fold")
    grid.add_column(overflow="fold")
    for name, value in named:
        grid.add_row(name, value)
    return grid


def _unaligned(name: str, value: RenderableType) -> RenderableType:
    if isinstance(value, str | Text):
        return Text.assemble((f"{name}: ", "bold"), value)
    return Group(Text(f"{name}:", "bold"), Padding(value, (0, 0, 0, 1)))


def _seriousness(episode: Episode) -> tuple[bool, int, int]:
    return episode.below_threshold, LABELS.index(episode.label), -episode.cycle_count


def _heading(episode: Episode) -> Text:
    label = (
        ("below the threshold", "dim")
        if episode.below_threshold
        else (episode.label, LABEL_STYLES[episode.label])
    )
    return Text.assemble(label, f" in {wording.episode_extent(episode)}")


def _evidence(episode: Episode, trace: Trace, row: Row) -> Iterator[Field]:
    if episode.reason != row.reason:
        yield "Why", plain(episode.reason)
    yield "Attempting", plain(episode.outcome, limit=300)
    yield "Cycles", Group(*_cycle_lines(episode, trace))
    if episode.feedback:
        yield "Feedback", plain(episode.feedback, limit=300)
    for name, change in episode.changes:
        yield name.capitalize(), _change(change)
    if episode.calls_executed != episode.calls_requested:
        yield "Calls", f"{episode.calls_requested} requested, {episode.calls_executed} executed"
    if episode.stopping_condition:
        yield "Stop rule", plain(episode.stopping_condition)
    yield "Ending", wording.ENDING_WORDS[episode.ending]
    if episode.is_loop:
        yield "Wasted", wording.waste_text(episode.waste)
    if episode.advice:
        yield "Advice", plain(episode.advice)


def _cycle_lines(episode: Episode, trace: Trace) -> Iterator[Text]:
    chosen = wording.first_and_last_cycles(episode)
    spans = [step_span(cycle.start_step, cycle.end_step) for _, cycle in chosen]
    previous = 0
    for (number, cycle), span in zip(chosen, spans, strict=True):
        if number > previous + 1:
            yield Text(f"… {counted(number - previous - 1, 'more cycle')}", "dim")
        previous = number
        line = Text.assemble((f"{span:<{max(map(len, spans))}}  ", "dim"))
        room = width() - 2 - (_NAME_WIDTH + 1 if width() >= _NARROW else 1)
        line += _calls(trace.steps[cycle.start_step - 1 : cycle.end_step], room - len(line))
        line.truncate(room, overflow="ellipsis")
        yield line


def _calls(steps: list[Step], room: int) -> Text:
    """The calls of a cycle, sharing the room: what a short one does not need goes to the others."""
    joint = Text(" > ", "dim")
    calls = [_call(step) for step in steps[:_CALLS_A_LINE]]
    room += len(joint)
    for done, call in enumerate(sorted(calls, key=len)):
        share = room // (len(calls) - done) - len(joint)
        call.truncate(max(share, _SHORTEST_CALL), overflow="ellipsis")
        room -= call.cell_len + len(joint)
    return joint.join(calls + [Text("…")] * (len(steps) > len(calls)))


def _call(step: Step) -> Text:
    tool = excerpt(wording.tool_name(step), 30)
    # In some formats the tool's name is the first word of its command.
    rest = f"{excerpt(wording.call_text(step), 400)} ".removeprefix(f"{tool} ")
    return Text.assemble((tool, "bold"), f" {rest}".rstrip())


def _change(change: Change) -> Text:
    text = Text.assemble((wording.CHANGE_WORDS[change.status], _CHANGE_STYLES[change.status]))
    if change.note:
        text += Text.assemble(": ", plain(change.note, limit=300))
    if change.steps:
        text.append(f" ({wording.step_list(change.steps)})", "dim")
    return text


def _closing(row: Row, other_episodes: list[Episode]) -> Iterator[Field]:
    if other_episodes:
        listed = sorted(other_episodes[:_EPISODES_LISTED], key=lambda e: e.start_step)
        lines = [_heading(episode) for episode in listed]
        if more := len(other_episodes) - len(listed):
            lines.append(Text(f"… {more} more; --json has them all", "dim"))
        yield "Also seen", Group(*lines)
    if row.findings:
        yield "Findings", Group(*_finding_lines(row))
    if sum(episode.is_loop for episode in row.episodes) > 1:
        yield "All waste", wording.waste_text(row.waste)
    for warning in filter(None, [row.fallback, *row.warnings]):
        yield "Warning", plain(warning, "yellow")


def _finding_lines(row: Row) -> Iterator[Text]:
    advised = {episode.advice for episode in row.episodes}
    for kind in dict.fromkeys(finding.kind for finding in row.findings):
        alike = [finding for finding in row.findings if finding.kind == kind]
        line = Text.assemble((kind, "yellow"), f" at {wording.step_list([f.step for f in alike])}")
        # A finding that follows from an episode has been explained with that episode.
        if alike[0].action not in advised:
            line += Text.assemble(": ", plain(f"{alike[0].evidence} {alike[0].action}"))
        yield line
