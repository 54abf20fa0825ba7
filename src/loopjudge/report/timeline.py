"""A run's timeline as a line of characters, which reads the same without colour."""

from collections.abc import Mapping

from rich.text import Text

from loopjudge.report.terminal import LABEL_STYLES
from loopjudge.verdict import LABELS, Episode, Row

_LEGEND = {"█": "loop", "▒": "harmless repetition", "░": "too few cycles to count"}
_WIDEST_STEP = 4


def timeline(row: Row, width: int) -> Text:
    """Where several steps share a character, the most serious episode shows."""
    marks = [("·", "dim")] * width
    least_serious_first = sorted(
        row.episodes, key=lambda e: (e.below_threshold, LABELS.index(e.label)), reverse=True
    )
    for episode in least_serious_first:
        first = _column(episode.start_step, row.steps, width)
        last = max(first, _column(episode.end_step + 1, row.steps, width) - 1)
        marks[first : last + 1] = [_mark(episode)] * (last + 1 - first)
    return Text.assemble(*marks[:width])


def annotated_timeline(row: Row, room: int, pointers: Mapping[int, str]) -> list[Text]:
    """The timeline between its step numbers, then a line for each pointer, then the legend."""
    last = f" {row.steps}"
    room -= len("1 ") + len(last)
    width = row.steps * min(room // row.steps, _WIDEST_STEP) or room
    bar = timeline(row, width)
    lines = [Text.assemble(("1 ", "dim"), bar, (last, "dim"))]
    for step, words in sorted(pointers.items()):
        indent = len("1 ") + _column(step, row.steps, width)
        if indent + len(words) < room or indent <= len(words):
            lines.append(Text(f"{' ' * indent}^ {words}"))
        else:
            lines.append(Text(f"{words} ^".rjust(indent + 1)))
    if key := legend(bar.plain):
        lines.append(key)
    return lines


def legend(marks: str) -> Text:
    return Text("  ".join(f"{m} {meaning}" for m, meaning in _LEGEND.items() if m in marks), "dim")


def _column(step: int, steps: int, width: int) -> int:
    return (step - 1) * width // steps


def _mark(episode: Episode) -> tuple[str, str]:
    if episode.below_threshold:
        return "░", "dim"
    return "█" if episode.is_loop else "▒", LABEL_STYLES[episode.label]
