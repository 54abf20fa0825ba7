"""`loopjudge review`"""

from pathlib import Path
from typing import Annotated

import typer

from loopjudge.cli import options, table_options
from loopjudge.errors import UsageError
from loopjudge.report.review import Sample, write_review
from loopjudge.report.review_page import DEFAULT_MAX_CHARS
from loopjudge.report.sampling import Sampling

_DEFAULT_SAMPLE = 50
_SAMPLINGS: tuple[Sampling, ...] = ("random", "stratified", "least_confident")

Out = Annotated[Path, typer.Option(metavar="FILE", help="The page to write.")]
Verdicts = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The output of 'label'. Default: judge now.")
]
SampleSize = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="How many runs to review. Default: all.")
]
Method = Annotated[
    str | None,
    typer.Option(
        metavar="METHOD",
        help=f"random, stratified or least-confident. Alone, it takes {_DEFAULT_SAMPLE} runs.",
    ),
]
Seed = Annotated[int, typer.Option(help="The same seed gives the same sample.")]
ShowVerdicts = Annotated[
    bool, typer.Option("--show-verdicts", help="Open the page with the verdicts on show.")
]
MaxChars = Annotated[
    int, typer.Option(min=100, metavar="N", help="Shorten longer calls and results to this.")
]


def review(
    paths: options.Paths,
    out: Out = Path("review.html"),
    verdicts: Verdicts = None,
    sample: SampleSize = None,
    sampling: Method = None,
    seed: Seed = 0,
    show_verdicts: ShowVerdicts = False,
    max_chars: MaxChars = DEFAULT_MAX_CHARS,
    model: options.Model = None,
    api_base: options.ApiBase = None,
    trace_column: table_options.TraceColumn = None,
    id_column: table_options.IdColumn = None,
    where: table_options.Where = None,
    outcomes: table_options.Outcomes = None,
    sensitivity: options.Sensitivity = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Write one offline HTML page for reading runs and labelling them."""
    if verdicts and (model or sensitivity):
        raise UsageError("--verdicts gives the verdicts, so --model and --sensitivity do not apply")
    settings = options.settings_from_flags(
        config, assignments, model=model, api_base=api_base, sensitivity=sensitivity
    )
    chosen = None
    if sample or sampling:
        chosen = Sample(_method(sampling or "random"), sample or _DEFAULT_SAMPLE, seed)
    table = table_options.table_options(trace_column, id_column, where, outcomes, None)
    unjudged = write_review(
        paths,
        table,
        verdicts or settings,
        chosen,
        out,
        max_chars=max_chars,
        show_verdicts=show_verdicts,
    )
    if unjudged:
        raise typer.Exit(options.EXIT_NO_VERDICT)


def _method(spelling: str) -> Sampling:
    for method in _SAMPLINGS:
        if method == spelling.lower().replace("-", "_"):
            return method
    raise UsageError(f"--sampling takes random, stratified or least-confident, not '{spelling}'")
