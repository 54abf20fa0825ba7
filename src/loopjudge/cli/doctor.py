"""`loopjudge doctor`."""

import typer

from loopjudge.cli import options
from loopjudge.judge.llm import LLMJudge
from loopjudge.judge.llm.checkup import Result, run_checkup
from loopjudge.safe_text import printable


def doctor(
    model: options.Model = None,
    api_base: options.ApiBase = None,
    mode: options.Mode = None,
    prompt: options.Prompt = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Try a model on a few bundled runs: key, mode, latency, cost and answers."""
    flags = {"model": model, "api_base": api_base, "mode": mode, "prompt": prompt}
    settings = options.settings_from_flags(
        config, assignments, no_cache=True, judge_all=True, **flags
    )
    # The runs have their right answers at the default thresholds.
    settings = settings.model_copy(update={"min_cycles": 5, "poll_seconds": 3600})
    judge = LLMJudge(settings)
    judge.connect()
    typer.echo(f"Model:   {printable(judge.name)}")
    results = []
    for result in run_checkup(judge, settings):
        results.append(result)
        typer.echo(f"  {result.row.id:<28}{result.seconds:6.1f} s  {_outcome(result)}")
    answered = [result for result in results if result.row.label]
    if answered:
        priced = judge.estimate_cost(0, 0) is not None
        cost = f"${judge.spent:.4f}" if priced else "unknown (set input_price and output_price)"
        typer.echo("Key:     accepted")
        typer.echo(f"Mode:    {judge.mode}")
        typer.echo(f"Latency: {sum(r.seconds for r in answered) / len(answered):.1f} s a verdict")
        typer.echo(f"Cost:    {cost}, for {judge.calls} requests")
        typer.echo(f"Right:   {sum(result.right for result in answered)} of {len(answered)}")
    if len(answered) < len(results):
        raise typer.Exit(options.EXIT_NO_VERDICT)


def _outcome(result: Result) -> str:
    row = result.row
    if row.error:
        return f"no verdict: {printable(row.error, one_line=True)}"
    return f"right: {row.label}" if result.right else f"WRONG: {row.label}, not {result.expected}"
