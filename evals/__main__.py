"""python -m evals [DATA]"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from evals import accuracy, command, live, screening
from evals.answers import from_file, from_rows, from_rule, judge_all
from evals.baselines import BASELINES
from evals.datasets import Data, load
from evals.peers import open_peers
from loopjudge.cli import options
from loopjudge.config import Settings

RULES = "loopjudge, rules"
LEGEND = (
    "Loop against not loop; exact is the six-way label. In the tables below, brackets hold 95%"
    " bootstrap intervals, and delay is in steps after the labelled fifth cycle, on loops found."
)


class Part(StrEnum):
    accuracy = "accuracy"
    screen = "screen"
    conversion = "conversion"
    replay = "replay"
    calls = "calls"
    ablation = "ablation"


def main(
    folder: command.DataFolder = None,
    only: Annotated[list[Part] | None, typer.Option(help="Run this part. Repeatable.")] = None,
    wrong: Annotated[bool, typer.Option("--wrong", help="List the runs judged wrongly.")] = False,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score a file from `loopjudge label` too.")
    ] = None,
    peers_python: command.PeersPython = None,
    model: options.Model = None,
    api_base: options.ApiBase = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Score loopjudge beside the baseline rules and the installed peers, as Markdown tables."""
    settings = options.settings_from_flags(config, assignments, model=model, api_base=api_base)
    evaluation = Evaluation(load(folder), settings, wrong, verdicts, peers_python or sys.executable)
    for table in evaluation.tables(only or list(Part)):
        print(table, flush=True)


@dataclass
class Evaluation:
    data: Data
    settings: Settings
    list_wrong: bool
    verdicts: Path | None
    peers_python: str

    def tables(self, parts: list[Part]) -> Iterator[str]:
        data, rules = self.data, self.settings.model_copy(update={"model": None})
        rows = judge_all(data.traces(), rules)
        if Part.accuracy in parts:
            yield from self._accuracy({RULES: from_rows(rows)})
        if Part.screen in parts:
            yield screening.nominations(data, rules)
        if Part.conversion in parts:
            yield screening.conversion(data, rules, rows)
        if Part.replay in parts:
            yield live.replays(data, self.settings, list_wrong=self.list_wrong)
        if Part.calls in parts:
            yield live.model_calls(data, self.settings)
        if Part.ablation in parts:
            yield screening.ablation(data, rules, from_rows(rows))

    def _accuracy(self, ours: accuracy.Detectors) -> Iterator[str]:
        traces, notes = self.data.traces(), [LEGEND]
        if self.verdicts:
            ours[self.verdicts.name] = from_file(self.verdicts, traces)
        if self.settings.model:
            rows = judge_all(traces, self.settings)
            ours[f"loopjudge, {self.settings.model}"] = from_rows(rows)
            if errors := [row.error for row in rows if row.error]:
                notes.append(f"The model gave no verdict on {len(errors)} runs. First: {errors[0]}")
        others = {name: from_rule(rule, traces) for name, rule in BASELINES.items()}
        with open_peers(self.peers_python) as peers:
            for peer in peers.versions:
                others[peers.title(peer)] = from_rule(partial(peers.first_flagged, peer), traces)
            notes.append(peers.absence_note())
        yield accuracy.overview("Accuracy", self.data, ours | others, "\n\n".join(notes).strip())
        yield from accuracy.details(self.data, ours | others)
        if self.list_wrong:
            yield from (accuracy.mistakes(self.data, *named) for named in ours.items())


if __name__ == "__main__":
    command.run(main)
