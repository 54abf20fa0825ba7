"""`loopjudge summary`"""

from pathlib import Path
from typing import Annotated

import typer

from loopjudge.cli import options, table_options
from loopjudge.errors import UsageError
from loopjudge.report.summary.change import summarise_change
from loopjudge.report.summary.figures import summarise
from loopjudge.report.summary.runs import read_summary_runs
from loopjudge.report.summary.terminal import print_change, print_summary
from loopjudge.report.terminal import quiet_on_closed_pipe, write_exactly
from loopjudge.rowfiles.lines import to_json

Labels = Annotated[Path, typer.Argument(metavar="LABELS", help="A file from `loopjudge label`.")]
After = Annotated[
    Path | None, typer.Argument(metavar="AFTER", help="A later one on the same cases.")
]
By = Annotated[
    list[str] | None, typer.Option(metavar="NAME,...", help="Group by these carried columns.")
]
PairOn = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME,...", help="What identifies a case in both files. Default: id."),
]
Where = Annotated[
    str | None, typer.Option(metavar="FILTER", help="Count only matching rows: 'reward == 0'.")
]
EndingColumn = Annotated[
    str | None, typer.Option(metavar="NAME", help="How runs ended. Default: ending, if carried.")
]


def summary(
    labels: Labels,
    after: After = None,
    by: By = None,
    pair_on: PairOn = None,
    where: Where = None,
    ending_column: EndingColumn = None,
    as_json: options.AsJson = False,
) -> None:
    """Sum up a label file, or show the change between two."""
    if pair_on and not after:
        raise UsageError("--pair-on needs two label files: before and after")
    groups = table_options.split_names(by)
    pairs = table_options.split_names(pair_on) or ("id",)
    runs = read_summary_runs(labels, groups + pairs, where, ending_column)
    if after:
        later = read_summary_runs(after, groups + pairs, where, ending_column)
        figures = summarise_change(runs, later, pairs, groups)
    else:
        figures = summarise(runs, groups)
    with quiet_on_closed_pipe():
        if as_json:
            write_exactly(f"{to_json(figures)}\n")
        else:
            (print_change if after else print_summary)(figures)
