import csv
from collections import Counter

from evals.cases.__main__ import FOLDER, render, scripted_cases

from loopjudge.verdict import LOOP_LABELS


def labels():
    with (FOLDER / "labels.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_the_committed_files_match_their_scripts():
    stale = [path.name for path, text in render().items() if path.read_text("utf-8") != text]
    assert not stale, "run: python -m evals.cases"


def test_every_trace_has_one_label():
    traces = sorted(path.stem for path in (FOLDER / "traces").iterdir())
    assert sorted(row["id"] for row in labels()) == traces


def test_loops_and_only_loops_say_where_they_are():
    for row in labels():
        assert row["why"], row["id"]
        assert bool(row["fifth_cycle_step"]) == (row["label"] in LOOP_LABELS), row["id"]


def test_every_reported_kind_has_two_variations():
    scripted = Counter(case.kind for case in scripted_cases())
    assert not [
        r["kind"] for r in labels() if r["origin"] == "reported" and scripted[r["kind"]] < 2
    ]
