"""`loopjudge label`"""

from pathlib import Path
from typing import Annotated, Any

import typer

from loopjudge.batch.garbage import fewer_collections
from loopjudge.batch.job import Job
from loopjudge.batch.labelling import estimate_job, run_job
from loopjudge.batch.progress import Progress
from loopjudge.cli import options, table_options
from loopjudge.errors import UsageError
from loopjudge.report.job import estimate_lines, result_lines
from loopjudge.report.terminal import plain, show

_EXIT_INTERRUPTED = 130


def _scale(metavar: str, text: str, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Speed and cost", **limits)


def _batch(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text, rich_help_panel="Provider batches")


Out = Annotated[
    Path | None, typer.Option(metavar="FILE", help="The rows: .jsonl, .csv or .parquet.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Estimate calls, tokens and cost.")]
Restart = Annotated[
    bool, typer.Option("--restart", help="Start over if the job is finished or has changed.")
]
Workers = Annotated[int | None, _scale("N", "Screening processes. Default: one a core.", min=1)]
Concurrency = Annotated[int, _scale("N", "Requests to the model at once.", min=1, max=1024)]
RateLimit = Annotated[float | None, _scale("N", "The most requests in a minute.")]
MaxCost = Annotated[float | None, _scale("USD", "A cap on the whole job, resumes included.")]
Ray = Annotated[str | None, _scale("ADDRESS", "Screen on this Ray cluster, or on a 'local' one.")]
BatchExport = Annotated[Path | None, _batch("Write the requests as an OpenAI Batch API file.")]
BatchImport = Annotated[list[Path] | None, _batch("Read the provider's answers. Repeatable.")]


def label(
    paths: options.Paths,
    out: Out = None,
    dry_run: DryRun = False,
    restart: Restart = False,
    model: options.Model = None,
    api_base: options.ApiBase = None,
    mode: options.Mode = None,
    prompt: options.Prompt = None,
    examples: options.Examples = None,
    judge_all: options.JudgeAll = False,
    no_cache: options.NoCache = False,
    refresh: options.Refresh = False,
    workers: Workers = None,
    concurrency: Concurrency = Job.concurrency,
    rate_limit: RateLimit = None,
    max_cost: MaxCost = None,
    ray: Ray = None,
    batch_export: BatchExport = None,
    batch_import: BatchImport = None,
    trace_column: table_options.TraceColumn = None,
    id_column: table_options.IdColumn = None,
    where: table_options.Where = None,
    outcomes: table_options.Outcomes = None,
    carry: table_options.Carry = None,
    sensitivity: options.Sensitivity = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Label many runs, one row each. The same command resumes a job that was cut short."""
    if not (out or dry_run or (batch_export and not batch_import)):
        raise UsageError("name the output with --out FILE.jsonl, .csv or .parquet")
    if dry_run and batch_import:
        raise UsageError("--batch-import sends nothing, so there is nothing for --dry-run to count")
    if rate_limit is not None and not rate_limit > 0:
        raise UsageError("--rate-limit must be above 0")
    settings = options.settings_from_flags(
        config,
        assignments,
        model=model,
        api_base=api_base,
        mode=mode,
        prompt=prompt,
        examples=examples,
        judge_all=judge_all,
        no_cache=no_cache,
        refresh=refresh,
        judge_max_cost=max_cost,
        sensitivity=sensitivity,
    )
    job = Job(
        paths,
        out,
        settings,
        table_options.table_options(trace_column, id_column, where, outcomes, carry),
        workers=workers,
        ray=ray,
        concurrency=concurrency,
        rate_limit=rate_limit,
        restart=restart,
        batch_export=batch_export,
        batch_import=batch_import or [],
    )
    progress = Progress()
    try:
        with fewer_collections():
            tally = (estimate_job if dry_run else run_job)(job, progress)
    except KeyboardInterrupt:
        progress.tell("interrupted; the same command goes on from here")
        raise typer.Exit(_EXIT_INTERRUPTED) from None
    for line in (estimate_lines if dry_run else result_lines)(job, tally):
        show(plain(line), wrap=False)
    if tally.failed_files:
        raise typer.Exit(options.EXIT_USAGE)
    if tally.labels and tally.labels[None]:
        raise typer.Exit(options.EXIT_NO_VERDICT)
