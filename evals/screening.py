"""Measures of loopjudge alone: what the screen nominates, ablations, and the step log."""

import tempfile
from pathlib import Path

from evals import accuracy
from evals.answers import Answers, from_rows, judge_all
from evals.datasets import Data, Example, read_traces
from evals.markdown import count, section
from loopjudge.config import Settings
from loopjudge.judge.monitor import screen_trace
from loopjudge.readers.steplog import dump_trace
from loopjudge.screen.detectors import DETECTOR_NAMES
from loopjudge.trace import Trace
from loopjudge.verdict import Episode, Row


def nominations(data: Data, settings: Settings) -> str:
    rows = []
    for name, examples in data.sets().items():
        found = [(e, screen_trace(e.trace, settings).nominated) for e in examples]
        placed = [(e, episodes) for e, episodes in found if e.fifth_cycle_step]
        rows.append(
            {
                "set": name,
                "loops nominated": count(episodes for e, episodes in found if e.is_loop),
                "at the labelled place": count(_overlaps(e, episodes) for e, episodes in placed),
                "other runs nominated": count(episodes for e, episodes in found if not e.is_loop),
            }
        )
    note = "At the labelled place: a nominated episode overlaps the loop's first five cycles."
    return section("What the screen nominates", rows, note)


def ablation(data: Data, settings: Settings, unablated: Answers) -> str:
    detectors = {"all on": unablated}
    for name in DETECTOR_NAMES:
        disabled = {"disabled_detectors": [*settings.disabled_detectors, name]}
        rows = judge_all(data.traces(), settings.model_copy(update=disabled))
        detectors[f"without {name}"] = from_rows(rows)
    return accuracy.overview("Ablation, with the rules judge", data, detectors)


def conversion(data: Data, settings: Settings, rows: list[Row]) -> str:
    """`rows` are the verdicts on the runs as they came, in the order of `data.traces()`."""
    converted: list[Trace] = []
    with tempfile.TemporaryDirectory() as folder:
        for trace in data.traces():
            log = Path(folder, "run.jsonl")
            log.write_text(dump_trace(trace), encoding="utf-8")
            converted += read_traces(log).values()
    pairs = zip(rows, judge_all(converted, settings), strict=True)
    changed = [before.id for before, after in pairs if _verdict(before) != _verdict(after)]
    row = {"runs": len(rows), "same verdict": len(rows) - len(changed)}
    note = f"Changed: {', '.join(changed)}" if changed else ""
    return section("After conversion to the step log", [row], note)


def _verdict(row: Row) -> tuple[object, ...]:
    return row.label, row.confidence, row.steps, row.episodes, row.findings


def _overlaps(example: Example, episodes: list[Episode]) -> bool:
    first, last = example.start_step or 1, example.fifth_cycle_step or 0
    return any(e.start_step <= last and e.end_step >= first for e in episodes)
