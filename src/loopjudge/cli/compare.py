"""`loopjudge compare`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from loopjudge.agreement.comparison import compare_files
from loopjudge.agreement.inputs import rereadable, split_inputs
from loopjudge.cli.compare_options import (
    AnnotatorColumn,
    LabelColumn,
    Map,
    SheetId,
    StepColumn,
    sheet_options,
)
from loopjudge.cli.options import EXIT_GATE_FAILED, EXIT_NO_VERDICT, AsJson
from loopjudge.cli.table_options import TraceColumn
from loopjudge.errors import UsageError
from loopjudge.readers import TableOptions
from loopjudge.report.compare.page import comparison_page
from loopjudge.report.compare.terminal import show_comparison
from loopjudge.report.compare.words import gate_text
from loopjudge.report.pages import write_page
from loopjudge.report.terminal import quiet_on_closed_pipe, tell, write_exactly

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="VERDICTS... LABELS",
        help="Files from `label` or `audit --json`, then a label sheet or a folder of them.",
    ),
]
Sheets = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="A label sheet, in place of LABELS. Repeatable."),
]
Html = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Write a page of plots and disagreements.")
]
Runs = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", exists=True, help="For --html: where the traces are now."),
]
MinKappa = Annotated[float | None, typer.Option(help="Exit 1 if kappa is lower, or undefined.")]
MinF1 = Annotated[float | None, typer.Option(help="Exit 1 if F1 is lower, or undefined.")]
Target = Annotated[float, typer.Option(help="The precision to find a confidence threshold for.")]


def compare(
    files: Files,
    labels: Sheets = None,
    as_json: AsJson = False,
    html: Html = None,
    runs: Runs = None,
    trace_column: TraceColumn = None,
    min_kappa: MinKappa = None,
    min_f1: MinF1 = None,
    target_precision: Target = 0.9,
    id_column: SheetId = None,
    label_column: LabelColumn = None,
    annotator_column: AnnotatorColumn = None,
    step_column: StepColumn = None,
    mappings: Map = None,
) -> None:
    """Measure how well verdicts agree with your labels."""
    _check_range("--min-kappa", min_kappa, -1)
    _check_range("--min-f1", min_f1, 0)
    _check_range("--target-precision", target_precision, 0)
    minimums = {"kappa": min_kappa, "f1": min_f1}
    with rereadable(files) as paths:
        comparison = compare_files(
            *split_inputs(paths, labels or []),
            sheet_options(id_column, label_column, annotator_column, step_column, mappings),
            target_precision=target_precision,
            minimums={figure: value for figure, value in minimums.items() if value is not None},
        )
    if html:
        options = TableOptions(trace_column=trace_column)
        write_page(html, comparison_page(comparison, runs or [], options))
    failed = [gate for gate in comparison.gates if not gate.passed]
    with quiet_on_closed_pipe():
        if as_json:
            write_exactly(json.dumps(comparison.to_json(), allow_nan=False) + "\n")
            for gate in failed:
                tell(gate_text(gate))
        else:
            show_comparison(comparison)
    if html:
        tell(f"wrote {html}")
    if failed:
        raise typer.Exit(EXIT_GATE_FAILED)
    if comparison.left_out["judge_failed"]:
        raise typer.Exit(EXIT_NO_VERDICT)


def _check_range(flag: str, value: float | None, lowest: int) -> None:
    # Typer's own bounds let NaN through.
    if value is not None and not lowest <= value <= 1:
        raise UsageError(f"{flag} takes a number from {lowest} to 1, not {value:g}")
