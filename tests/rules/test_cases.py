"""The project's own cases, as regression tests of the screen and the rules."""

import csv
from pathlib import Path

import pytest

import loopjudge

CASES = Path(__file__).parents[2] / "evals" / "cases"
with (CASES / "labels.csv").open(encoding="utf-8") as sheet:
    LABELS = {row["id"]: row for row in csv.DictReader(sheet)}

KNOWN_MISSES = {
    "asks-for-the-postcode-again": "each reworded reply from the user reads as new information",
    "saving-the-same-preference": "paraphrases sent to an action look like batch work",
    "two-bots-say-goodbye": "each new courtesy reads as new information",
    "swiping-blind": "scrolling with unrecorded results gets 12 cycles, as people's labels suggest",
}


def marked(name):
    known = name in KNOWN_MISSES
    return pytest.param(
        name, marks=pytest.mark.xfail(known, reason=KNOWN_MISSES.get(name, ""), strict=True)
    )


@pytest.mark.parametrize("name", [marked(name) for name in LABELS])
def test_case_gets_its_label(name):
    [row] = loopjudge.audit(CASES / "traces" / f"{name}.json")
    assert row.label == LABELS[name]["label"]
