"""python -m evals.drift DATA: drift and abandonment on spliced runs and on untouched ones."""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from evals import command
from evals.answers import judge_all
from evals.datasets import Data, load
from evals.markdown import count, section
from evals.splices import is_tuning, splices
from loopjudge.cli import options
from loopjudge.config import Settings
from loopjudge.errors import InputError, JudgeError, UsageError
from loopjudge.screen.drift import find_drift
from loopjudge.trace import Trace
from loopjudge.verdict import Finding

LIVE_WINDOW = 60


def main(
    folder: Annotated[Path, typer.Argument(metavar="DATA", help="The data folder.")],
    similarity: Annotated[
        list[str] | None, typer.Option(help="Repeatable. Default: lexical and embeddings.")
    ] = None,
    tuning: Annotated[
        bool, typer.Option("--tuning", help="Use the runs on which thresholds are chosen.")
    ] = False,
    model: options.Model = None,
    api_base: options.ApiBase = None,
    assignments: options.Set = None,
) -> None:
    """Measure each backend. `--similarity judge` needs `--model`."""
    data = load(folder)
    if not data.solved:
        raise InputError(f"{folder}: has no solved coding runs")
    if "judge" in (similarity or []) and not model:
        raise UsageError("--similarity judge needs --model")
    for backend in similarity or ["lexical", "embeddings"]:
        settings = options.settings_from_flags(
            None, assignments, similarity=backend, model=model, api_base=api_base
        )
        title = f"Drift, {backend}, on the {'tuning' if tuning else 'held-out'} runs"
        try:
            print(section(title, _rows(data, settings, tuning)), flush=True)
        except UsageError as error:
            print(f"## {title}\n\nNot measured: {error}\n")


def _rows(data: Data, settings: Settings, tuning: bool) -> Iterator[dict[str, object]]:
    solved = [e.trace for e in data.solved if is_tuning(e.trace) == tuning]
    started = time.process_time()
    found = _findings(solved, settings)
    each = (time.process_time() - started) / sum(len(trace.steps) for trace in solved)
    yield _row("solved, untouched", found) | {"CPU us a step": f"{each * 1e6:,.0f}"}
    if settings.similarity != "judge":
        yield _row("solved, at any live audit", [_live_findings(t, settings) for t in solved])
    for title, same in (("same repository", True), ("different repository", False)):
        made = splices(solved, same_repository=same)
        found = _findings([splice.trace for splice in made], settings)
        errors = [
            abs(f[0].step - s.first_foreign_step) for s, f in zip(made, found, strict=True) if f
        ]
        placed = {"median steps from the splice": f"{median(errors):g}" if errors else None}
        yield _row(f"spliced, {title}", found) | placed
    web = [e.trace for e in data.web if not e.is_loop and is_tuning(e.trace) == tuning]
    yield _row("web, not loops", _findings(web, settings))


def _row(title: str, found: list[list[Finding]]) -> dict[str, object]:
    return {
        "runs": title,
        "drift or abandonment": count(found),
        "abandonment": count(any(f.kind == "abandonment" for f in run) for run in found),
    }


def _findings(traces: list[Trace], settings: Settings) -> list[list[Finding]]:
    if settings.similarity != "judge":
        return [find_drift(t.task, dict(enumerate(t.steps, 1)), settings) for t in traces]
    rows = judge_all(traces, settings.model_copy(update={"judge_all": True}))
    if errors := [row.error for row in rows if row.error]:
        raise JudgeError(f"no verdict on {len(errors)} runs. First: {errors[0]}")
    return [[f for f in row.findings if f.kind in ("drift", "abandonment")] for row in rows]


def _live_findings(trace: Trace, settings: Settings) -> list[Finding]:
    """From audits of the latest steps, as often as the live schedule ever makes them."""
    numbered = list(enumerate(trace.steps, 1))
    ends = range(settings.audit_after, len(numbered) + 1, settings.audit_interval_min)
    windows = (dict(numbered[:end][-LIVE_WINDOW:]) for end in ends)
    return [finding for steps in windows for finding in find_drift(trace.task, steps, settings)]


if __name__ == "__main__":
    command.run(main)
