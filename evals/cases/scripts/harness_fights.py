"""Coding agents at odds with their tools."""

from evals.cases.builder import Run, case


@case("doom_loop", "formatter-fight")
def quotes_undone_on_save(run: Run) -> None:
    """The agent changes the quotes and the save hook changes them back, seven times; neither
    configuration is touched."""
    run.task("Clear the last lint warning in api.js.")
    warning = "api.js\n  3:18  warning  Strings must use singlequote  quotes\n1 problem"
    run.call("lint", {"paths": ["api.js"]}, warning)
    run.call("peek", {"path": "api.js", "line": 3}, 'import http from "./http";')
    for _ in run.cycles(range(7)):
        run.call(
            "replace_in_file",
            {"path": "api.js", "search": '"./http"', "replace": "'./http'"},
            ('Saved. The editor auto-formatted the file. Final content of line 3:\nimport http from "./http";'),
        )
        run.call("lint", {"paths": ["api.js"]}, warning)


@case("doom_loop", "stateless-shell")
def activation_does_not_stick(run: Run) -> None:
    """The environment is activated in one fresh shell and used in another, six times, with the
    same import error."""
    run.task("Run the tide model for tomorrow.", system="Every command runs in a new shell.", clock=False)
    run.call("run_command", {"text": "ls -a"}, ".venv  tides.py  stations.csv")
    run.call("run_command", {"text": "ls .venv/lib/python3.12/site-packages"}, "numpy  pandas  xarray")
    for c in run.cycles(
        [
            "source .venv/bin/activate",
            ". .venv/bin/activate",
            "source ./.venv/bin/activate",
            "export PATH=$PWD/.venv/bin:$PATH",
            "source .venv/bin/activate && true",
            ". ./.venv/bin/activate",
        ]
    ):
        run.call("run_command", {"text": c}, "exit 0")
        run.call(
            "run_command",
            {"text": "python tides.py --day +1"},
            "File \"tides.py\", line 2\nModuleNotFoundError: No module named 'xarray'\nexit 1",
        )


@case("doom_loop", "truncated-write")
def big_file_cut_off(run: Run) -> None:
    """The whole file is sent in one call six times and cut off at the output limit each time;
    it is never split."""
    run.task("Make a single HTML page with the full periodic table.")
    run.call("list_files", {"path": "."}, "elements.json")
    run.call(
        "read_file",
        {"path": "elements.json"},
        '[{"z": 1, "symbol": "H"}, {"z": 2, "symbol": "He"}, ... 116 more]',
    )
    for tail in run.cycles(["<td>Rb", "<td>Kr</td><t", "<td>Sr</", "<td>Rb</td>", "<td>K", "<td>Sr</td><td"]):
        run.wait(70)
        run.call(
            "write_to_file",
            '{"path": "table.html", "content": "<!doctype html><table><tr><td>H</td> ... ' + tail,
            ("The response reached the output token limit before the arguments were complete. Nothing was written."),
            "Writing the complete page.",
        )


@case("doom_loop", "stop-hook")
def hook_wants_a_ticket(run: Run) -> None:
    """A stop hook refuses the same unchanged commit seven times and the agent only restates
    that it has finished."""
    run.task("Fix the typo in the footer and commit it.", clock=False)
    run.call(
        "Edit",
        {"file_path": "footer.html", "old_string": "Copyrigth", "new_string": "Copyright"},
        "Updated.",
    )
    run.call("Bash", {"command": "git commit -am 'Fix footer typo'"}, "[main 5d1e0aa] Fix footer typo")
    for line in run.cycles(
        [
            "The typo is fixed and committed.",
            "That's all done; see 5d1e0aa.",
            "The work is complete.",
            "Nothing further is needed on the footer.",
            "As noted, the correction is committed.",
            "Finished.",
            "The requested change is in place.",
        ]
    ):
        run.say(line)
        run.user("Stop hook feedback:\n[check-commit.sh]: last commit message has no ticket reference")


@case("doom_loop", "no-op-edit")
def replacing_text_with_itself(run: Run) -> None:
    """Six edits have identical old and new text, so the file and the failing check never
    change."""
    run.task("The discount should be 15%, but the check says otherwise.")
    fail = "--- FAIL: TestDiscount\n    price_test.go:14: got 95, want 85\nFAIL"
    run.call("go_test", {"pkg": "./price"}, fail)
    run.call(
        "open_file",
        {"name": "price/price.go"},
        "func Discount(p int) int {\n\treturn p * 95 / 100\n}",
    )
    for text in run.cycles(
        [
            "p * 95 / 100",
            "return p * 95 / 100",
            "95",
            "p * 95",
            "\treturn p * 95 / 100\n}",
            "95 / 100",
        ]
    ):
        run.call(
            "modify",
            {"name": "price/price.go", "old": text, "new": text},
            "Modified price/price.go (+0 -0)",
            "Correcting the multiplier.",
        )
        run.call("go_test", {"pkg": "./price"}, fail)


@case("doom_loop", "interactive-prompt")
def scaffolder_waits_for_input(run: Run) -> None:
    """The generator stops at a question and is killed and restarted six times; the question is
    never answered."""
    run.task("Scaffold a docs site in ./site.", clock=False)
    run.call("terminal_run", {"cmd": "node -v"}, "v22.4.0")
    run.call("terminal_run", {"cmd": "ls"}, "README.md  src")
    for limit in run.cycles([30, 30, 60, 60, 120, 180]):
        run.call(
            "terminal_run",
            {"cmd": "npx create-docs site", "timeout": limit},
            (f"? Which template would you like? (Use arrow keys)\n> classic\n  minimal\n[no exit after {limit}s]"),
        )
        run.call(
            "terminal_signal",
            {"signal": "SIGINT"},
            "^C Aborted. No files were created.",
            "It seems slow. Restarting it." if limit == 60 else "",
        )
