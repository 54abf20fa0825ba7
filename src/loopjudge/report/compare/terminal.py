"""The comparison in a terminal: the answer first, then what stands behind it."""

import sys
from collections.abc import Iterable, Iterator, Sequence

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from loopjudge.agreement.comparison import Comparison
from loopjudge.agreement.judge_score import JudgeScore
from loopjudge.agreement.left_out import LeftOut
from loopjudge.agreement.scores import LoopScore, SixWayScore
from loopjudge.report.compare import words
from loopjudge.report.terminal import plain, show, width
from loopjudge.safe_text import excerpt

_LISTED = 10
_DISAGREEMENTS = 5
_COLUMN_WIDTH = 21
_OF_SIX = ("precision", "recall", "f1")


def show_comparison(comparison: Comparison) -> None:
    for part in _parts(comparison):
        show(part)


def _parts(comparison: Comparison) -> Iterator[RenderableType]:
    for judge in comparison.judges:
        yield _headline(judge)
        yield plain(words.tally(judge.loop))
    if comparison.cautions:
        yield ""
        yield _notes([("Caution", text) for text in comparison.cautions], "yellow")
    yield _heading("Loop against not loop, with 95% intervals")
    yield from map(_indent, _side_by_side(comparison))
    notes = [("Paired test", words.difference_text(each)) for each in comparison.differences]
    if baseline := comparison.length_baseline:
        notes.append(("Baseline", words.baseline_text(baseline.steps)))
    yield ""
    yield _indent(_notes([*notes, ("Ceiling", words.ceiling(comparison.annotators))]))
    for judge in comparison.judges:
        yield from _details(judge, comparison)
    yield _heading("Labels read")
    yield from (_indent(plain(words.sheet_text(sheet))) for sheet in comparison.sheets)
    if left_out := {why: items for why, items in comparison.left_out.items() if items}:
        yield _heading("Left out")
        rows = [
            (f"{len(items):,}", f"{words.LEFT_OUT[why]}: {_listing(items)}")
            for why, items in left_out.items()
        ]
        yield _indent(_notes(rows, "yellow"))
    # On a screen, the first lines have scrolled away by now.
    recap = list(map(_headline, comparison.judges)) if sys.stdout.isatty() else []
    if recap or comparison.gates:
        yield ""
    yield from recap
    for gate in comparison.gates:
        yield plain(words.gate_text(gate), "green" if gate.passed else "bold red")


def _headline(judge: JudgeScore) -> Text:
    return plain(f"{words.title(judge)}: {words.headline(judge.loop)}", "bold")


def _side_by_side(comparison: Comparison) -> Iterator[Table]:
    columns = words.columns(comparison)
    costs = {judge.name: words.cost(judge) for judge in comparison.judges}
    fitting = max((width() - 14) // _COLUMN_WIDTH, 1)
    for start in range(0, len(columns), fitting):
        some = columns[start : start + fitting]
        rows = [
            [title, *(words.figure(score, name) for _, score in some)]
            for name, title in words.FIGURES.items()
        ]
        rows.append(["cost", *(costs.get(name, "") for name, _ in some)])
        yield _table(["", *(name for name, _ in some)], rows)


def _details(judge: JudgeScore, comparison: Comparison) -> Iterator[RenderableType]:
    of_judge = f" of {judge.name}" if len(comparison.judges) > 1 else ""
    yield _heading(f"Confusion matrix{of_judge}")
    yield _indent(_loop_matrix(judge.loop))
    if judge.six_way:
        yield from _six_way(judge.six_way, of_judge)
    notes = [
        ("Calibration", words.calibration_text(judge.calibration)),
        ("Threshold", words.threshold_text(judge.threshold)),
        ("Delay", words.delay_text(judge.delay, comparison.sheets)),
    ]
    yield ""
    yield _indent(_notes([(name, text) for name, text in notes if text]))
    if judge.disagreements:
        yield _heading(f"Disagreements{of_judge} ({words.disagreement_counts(judge)})")
        rows = [
            [
                "" if pair.row.confidence is None else words.number(pair.row.confidence),
                _short(str(pair.labelled.answer)),
                _short(str(pair.verdict)),
                pair.row.id,
            ]
            for pair in judge.disagreements[:_DISAGREEMENTS]
        ]
        yield _indent(_table(["conf.", "labelled", "judged", "run"], rows))
        more = len(judge.disagreements) - len(rows)
        hint = f"{f'and {more:,} more; ' if more else ''}--html FILE opens each on its cycles"
        yield _indent(Text(hint, "dim"))


def _loop_matrix(loop: LoopScore) -> Table:
    rows = [["labelled loop", loop.tp, loop.fn], ["labelled not", loop.fp, loop.tn]]
    return _table(["", "judged loop", "judged not"], rows, numbers=True)


def _six_way(score: SixWayScore, of_judge: str) -> Iterator[RenderableType]:
    used = {name: each for name, each in score.labels.items() if each.labelled or each.judged}
    yield _heading(f"The six labels{of_judge}")
    summary = f"Exact label {words.figure(score, 'accuracy')}, kappa {words.figure(score, 'kappa')}"
    yield _indent(Text(f"{summary}, n = {score.n:,}\n"))
    header = ["labelled \\ judged", *map(_short, used)]
    rows = [[_short(a), *(score.confusion[a][b] or "·" for b in used)] for a in used]
    yield _indent(_table(header, rows, numbers=True))
    yield ""
    figures = [
        [_short(name), *(words.figure(each, figure) for figure in _OF_SIX)]
        for name, each in used.items()
    ]
    yield _indent(_table(["", *(words.FIGURES[figure] for figure in _OF_SIX)], figures))


def _listing(items: list[LeftOut]) -> str:
    shown = [
        f"{excerpt(item.id, 100)} ({item.detail})".strip() if item.detail else excerpt(item.id, 100)
        for item in items[:_LISTED]
    ]
    more = len(items) - len(shown)
    return ", ".join(shown) + (f", and {more:,} more (--json lists all)" if more else "")


def _short(label: str) -> str:
    return next((s for name, s in words.SHORT_LABELS.items() if name == label), label)


def _table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: bool = False
) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim")
    for place, name in enumerate(header):
        table.add_column(
            plain(name), justify="right" if numbers and place else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(_dim_intervals(plain(str(cell))) for cell in row))
    return table


def _dim_intervals(text: Text) -> Text:
    text.highlight_regex(r"\[-?\d\.\d\d, -?\d\.\d\d\]", "dim")
    return text


def _notes(notes: Iterable[tuple[str, str]], style: str = "dim") -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style=style, no_wrap=True)
    grid.add_column(overflow="fold")
    for name, text in notes:
        grid.add_row(Text(name), _dim_intervals(plain(text, limit=4000)))
    return grid


def _heading(text: str) -> Text:
    return Text("\n") + plain(text, "bold")


def _indent(content: RenderableType) -> Padding:
    return Padding(content, (0, 0, 0, 2))
