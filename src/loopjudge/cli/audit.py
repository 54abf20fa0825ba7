"""`loopjudge audit`"""

from pathlib import Path
from typing import Annotated

import typer

from loopjudge.auditing import Intake, audit_runs
from loopjudge.cli import options, table_options
from loopjudge.errors import UsageError
from loopjudge.readers import read_runs
from loopjudge.report import audit as output
from loopjudge.report.gate import Gate
from loopjudge.report.pages import check_page_path
from loopjudge.report.terminal import quiet_on_closed_pipe, tell

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON line a run.")]
FailOn = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME,...", help="Exit 1 on these labels or findings, or on 'loop'."),
]
Replay = Annotated[
    bool, typer.Option("--replay", help="Show where a live Auditor would have stepped in.")
]
Details = Annotated[bool, typer.Option("--details", help="Report each of many runs in full.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the review page.")]
ShowPrompt = Annotated[
    bool, typer.Option("--show-prompt", help="Print what the model would get, and send nothing.")
]


def audit(
    paths: options.Paths,
    as_json: AsJson = False,
    fail_on: FailOn = None,
    replay: Replay = False,
    details: Details = False,
    html: Html = None,
    show_prompt: ShowPrompt = False,
    model: options.Model = None,
    api_base: options.ApiBase = None,
    mode: options.Mode = None,
    prompt: options.Prompt = None,
    examples: options.Examples = None,
    judge_all: options.JudgeAll = False,
    no_cache: options.NoCache = False,
    refresh: options.Refresh = False,
    trace_column: table_options.TraceColumn = None,
    id_column: table_options.IdColumn = None,
    where: table_options.Where = None,
    outcomes: table_options.Outcomes = None,
    carry: table_options.Carry = None,
    sensitivity: options.Sensitivity = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Judge finished runs, and show the evidence."""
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
        sensitivity=sensitivity,
    )
    gate = Gate(fail_on or [])
    if show_prompt and (as_json or fail_on or replay or html):
        raise UsageError(
            "--show-prompt judges nothing: drop --json, --fail-on, --replay and --html"
        )
    if html:
        check_page_path(html)
    table = table_options.table_options(trace_column, id_column, where, outcomes, carry)
    intake = Intake(tell)
    runs = intake.runs(read_runs(paths, table))

    unjudged = 0
    with quiet_on_closed_pipe():
        if show_prompt:
            from loopjudge.report.prompts import show_prompts

            unjudged = show_prompts(runs, settings)
        else:
            audited = audit_runs(runs, settings, with_replay=replay)
            if as_json:
                audited = output.printed_as_json(audited, with_replay=replay)
            else:
                audited = output.printed_for_people(audited, with_replay=replay, details=details)
            for run in output.saved_as_page(audited, html) if html else audited:
                gate.check(run.row)
                unjudged += run.row.label is None

    if gate.failure:
        tell(gate.failure)
    if intake.failed_files:
        raise typer.Exit(options.EXIT_USAGE)
    if gate.failure:
        raise typer.Exit(options.EXIT_GATE_FAILED)
    if unjudged:
        raise typer.Exit(options.EXIT_NO_VERDICT)
