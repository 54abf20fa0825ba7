"""Many runs in the terminal: a line for each as it is judged, then the totals."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rich.console import Group
from rich.text import Text

from loopjudge.report.run_report import Field
from loopjudge.report.terminal import LABEL_STYLES, plain, width
from loopjudge.report.timeline import legend, timeline
from loopjudge.report.wording import counted, total_cost, waste_text
from loopjudge.verdict import LABELS, Row, Waste

_LABEL_WIDTH = max(map(len, LABELS))
_TIMELINE_WIDTH = 16
_ROOM_FOR_COLUMNS, _ROOM_FOR_FIGURES, _ROOM_FOR_TIMELINE = 40, 60, 80
_NO_VERDICT = "no verdict"


def table_header(extra: str = "") -> Text:
    figures = f"{'conf':>4} {'steps':>5} {'loop at':>7}"
    return _line(Text("verdict"), figures, Text("timeline"), extra, Text("run"), style="bold")


def table_line(row: Row, extra: str = "") -> Text:
    """The id comes last and whole, so that it can be copied and searched for."""
    name = plain(row.id)
    label = Text(row.label or _NO_VERDICT, LABEL_STYLES[row.label])
    if row.label is None:
        name += Text.assemble(": ", plain(row.error or "", "dim"))
        return _line(label, f"{'':4} {row.steps or '':>5} {'':7}", Text(), extra, name)
    # The findings that follow from a loop add nothing to its label.
    kinds = {finding.kind for finding in row.findings} - {"futile_cycle"}
    if kinds:
        name.append(f"  ({', '.join(sorted(kinds))})", "dim")
    figures = f"{row.confidence:4.2f} {row.steps:5} {row.detected_step or '':>7}"
    return _line(label, figures, timeline(row, _TIMELINE_WIDTH), extra, name)


def table_key(extra: str = "") -> Text:
    marks = legend("█▒░").plain + "\n" if width() - len(extra) >= _ROOM_FOR_TIMELINE else ""
    return Text(f"{marks}Add --details, or name one run, to see the evidence.", "dim")


def _line(label: Text, figures: str, bar: Text, extra: str, name: Text, style: str = "") -> Text:
    room = width() - len(extra)
    if room >= _ROOM_FOR_COLUMNS:
        label.align("left", _LABEL_WIDTH)
    bar.align("left", _TIMELINE_WIDTH)
    cells = [
        label,
        Text(figures if room >= _ROOM_FOR_FIGURES else ""),
        bar if room >= _ROOM_FOR_TIMELINE else "",
        extra,
        name,
    ]
    return Text.assemble(*(part for cell in cells if cell for part in (cell, "  ")), style=style)


@dataclass
class Totals:
    labels: Counter[str | None] = field(default_factory=Counter)
    findings: Counter[str] = field(default_factory=Counter)
    wastes: list[Waste] = field(default_factory=list)
    judge: str = ""
    judge_costs: list[float | None] = field(default_factory=list)
    cached: int = 0
    warned: int = 0
    steps: int = 0

    def add(self, row: Row) -> None:
        self.labels[row.label] += 1
        self.findings.update({finding.kind for finding in row.findings})
        self.wastes += [row.waste] if row.is_loop else []
        self.judge = row.judge
        self.judge_costs.append(row.judge_cost)
        self.cached += row.cached
        self.warned += bool(row.warnings)
        self.steps += row.steps

    def fields(self) -> Iterator[Field]:
        runs = self.labels.total()
        yield "Runs", f"{runs:,} with {counted(self.steps, 'step')}; {len(self.wastes):,} looped"
        present = [label for label in (*LABELS, None) if self.labels[label]]
        yield "Verdicts", Group(*(self._share(label, runs) for label in present))
        if self.findings:
            found = sorted(self.findings.items())
            yield "Findings", ", ".join(f"{kind} in {counted(n, 'run')}" for kind, n in found)
        if self.wastes:
            yield "Wasted", waste_text(Waste.total(self.wastes))
        if self.warned:
            yield "Warnings", f"in {counted(self.warned, 'run')}; --details shows them"
        yield "Judge", plain(self.judge + self._spending())

    def _share(self, label: str | None, runs: int) -> Text:
        count = self.labels[label]
        figures = f"{count:>{len(str(runs))}} {count / runs:4.0%} "
        return Text.assemble(figures, (label or _NO_VERDICT, LABEL_STYLES[label]))

    def _spending(self) -> str:
        if self.judge == "rules":
            return ""
        return f", {total_cost(self.judge_costs)}, {self.cached:,} from the cache"
