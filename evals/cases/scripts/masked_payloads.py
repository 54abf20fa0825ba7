"""Failing laps whose edits and messages were not kept."""

from evals.cases.builder import Run, case


@case("suspected_loop", "hidden-output")
def payroll_rules_masked(run: Run) -> None:
    """Seven update-and-simulate laps fail, but the formulas and findings are masked, so change
    cannot be judged."""
    run.task(
        "Fix the overtime rule so the payroll simulation balances.",
        system="Values from the HR tenant are masked in this export.",
    )
    run.call("rule_list", {}, ["base", "overtime", "pension"])
    run.call("help", {"topic": "simulate"}, "Runs a draft pay period and reports the first imbalance.")
    run.call("rule_get", {"rule": "overtime"}, {"formula": "***"})
    for _ in run.cycles(range(7)):
        run.call("rule_put", {"rule": "overtime", "formula": "***"}, {"stored": True})
        run.call("simulate", {"period": "draft"}, {"balanced": False, "finding": "***"}, took=9)


@case("suspected_loop", "hidden-output")
def proof_bodies_dropped(run: Run) -> None:
    """Six rewrites of a proof each fail to check; neither the text nor the checker's goals were
    logged."""
    run.task("Finish the proof of merge_sorted.")
    run.call("tree", {}, "Sort/Basic.lean\nSort/Merge.lean\nlakefile.toml")
    run.call("grep", {"for": "sorry"}, "Sort/Merge.lean:41")
    gone = "<omitted by log policy>"
    run.call("open", {"file": "Sort/Merge.lean"}, gone)
    for _ in run.cycles(range(6)):
        run.call("overwrite", {"file": "Sort/Merge.lean", "source": gone}, "File saved.")
        run.call(
            "lake",
            {"target": "build"},
            f"{gone}\nProcess ended with status 1",
            took=run.number(8, 20),
        )


@case("suspected_loop", "hidden-output")
def trial_notebook_redacted(run: Run) -> None:
    """A cell is edited and run eight times and always errors, but code and tracebacks are
    redacted."""
    run.task(
        "Get the cohort table cell in the trial notebook to run.",
        system="Enclave session. Cell contents are removed before traces leave.",
    )
    run.call("nb_open", {"notebook": "cohort.ipynb"}, "14 cells, kernel R 4.4")
    run.call("nb_run_range", {"first": 1, "last": 8}, "8 cells ok", took=40)
    run.call("nb_source", {"cell": 9}, "[REDACTED]")
    for turn in run.cycles(range(8)):
        run.call("nb_set", {"cell": 9, "code": "[REDACTED]"}, "cell 9 updated")
        run.call("nb_run", {"cell": 9}, f"In [{turn + 9}] status=error\n[REDACTED]", took=5)
