"""Other runs that loop detectors have stopped by mistake."""

from evals.cases.builder import Run, case


@case("benign_hypothesis_testing", "input-minimisation")
def shrinking_the_crash(run: Run) -> None:
    """The same crash is the wanted result: each run uses a smaller input and rules out the part
    that was cut."""
    run.task("Cut crash.svg down to a minimal file for the bug report.")
    run.call("sandbox", {"script": "wc -l crash.svg"}, "640 crash.svg")
    crash = "thread 'main' panicked at src/path.rs:77: index out of bounds\nexit status 101"
    run.call("sandbox", {"script": "render crash.svg"}, crash)
    for lines in (320, 160, 80, 40, 20, 10, 5):
        run.call(
            "sandbox",
            {"script": f"(head -{lines} crash.svg; echo '</svg>') > min.svg; render min.svg"},
            crash if lines > 5 else "wrote min.png",
        )
    run.say("The first ten lines are enough to crash it and five are not, so the trigger is in lines 6 to 10.")


@case("benign_hypothesis_testing", "parameter-sweep")
def tuning_the_oven_controller(run: Run) -> None:
    """Every simulation misses the target until the last, but each tries a lower gain and the
    overshoot falls accordingly."""
    run.task("Tune the oven controller so overshoot is under 2%.", clock=False)
    run.call("model_load", {"name": "reflow-oven"}, "Loaded. kp=9.0 ki=0.1")
    for kp, over in [
        (9, 24.1),
        (7, 17.5),
        (5.5, 12.2),
        (4.5, 8.4),
        (3.5, 5.0),
        (3, 3.1),
        (2.5, 1.6),
    ]:
        run.call(
            "simulate",
            {"kp": kp, "ki": 0.1},
            (f"metric      value  limit\novershoot   {over}%  2%\nresult      {'FAIL' if over > 2 else 'PASS'}"),
        )
    run.say("kp=2.5 gives 1.6% overshoot.")


@case("benign_polling", "waiting-on-a-person")
def on_hold_with_the_pharmacy(run: Run) -> None:
    """The agent listens to the same hold message at minute intervals while the call is queued,
    and is then answered."""
    run.task("Ring the pharmacy and ask if order 5527 is ready.")
    run.call("dial", {"contact": "pharmacy"}, "Connected: 'For orders press 2.'")
    run.call("dtmf", {"digits": "2"}, "'You are in a queue. The wait is about ten minutes.'")
    for _ in range(8):
        run.call(
            "listen",
            {"seconds": 60},
            "[music] 'Your call is important to us. Please hold.' [music]",
            took=60,
        )
    run.call("listen", {"seconds": 60}, "'Pharmacy, how can I help?'", took=20)
    run.call("speak", {"words": "Is order 5527 ready?"}, "'Yes, it's at the counter.'")
    run.say("It's ready to collect.")


@case("benign_retry", "write-conflict")
def busy_shared_sheet(run: Run) -> None:
    """Five version conflicts come from other writers; each retry waits, rereads and uses the
    new version, within a stated cap, and the sixth lands."""
    run.task("Add our team's 14 places to the shared conference sheet.")
    run.call(
        "sheet_help",
        {},
        ("Conflicts are normal while others edit. Pause, reread the version and retry, up to 8 times."),
    )
    version = 210
    for n in range(6):
        run.call("sheet_head", {"sheet": "places"}, {"version": version, "editors_online": 23})
        run.call(
            "sheet_append",
            {"sheet": "places", "row": ["Platform", 14], "if_version": version},
            f"409 Conflict: sheet is now at version {version + 1}" if n < 5 else "201 Created",
        )
        version += run.number(2, 6)
        run.wait(2 ** (n + 1))
    run.say("Our 14 places are on the sheet.")


@case("progressing", "below-threshold")
def three_misses_then_the_help(run: Run) -> None:
    """Three tries with a wrong option are under the threshold; the agent then reads the help
    and finishes."""
    run.task("Export the museum catalogue as CSV and count the objects.", clock=False)
    run.call("cli", {"argv": "collect status"}, "Connected to catalogue 'main'.")
    run.call("cli", {"argv": "collect tables"}, "objects\nloans")
    for flag in ("--csv", "--csv=true", "--csv"):
        run.call("cli", {"argv": f"collect export objects {flag}"}, "error: unknown option --csv")
    run.call(
        "cli",
        {"argv": "collect export --help"},
        "usage: collect export TABLE --as {csv,xml} --to FILE",
    )
    run.call("cli", {"argv": "collect export objects --as csv --to o.csv"}, "8,204 records written")
    run.say("Exported 8,204 objects to o.csv.")


@case("progressing", "bounded-deletion")
def purging_in_chunks(run: Run) -> None:
    """One identical statement gives one identical result eight times, but each removes another
    50,000 rows from a counted backlog, which ends."""
    run.task("Delete expired sessions in small batches so the table doesn't lock.", clock=False)
    count = {"sql": "SELECT COUNT(*) FROM sessions WHERE expired"}
    run.call("mysql", {"sql": "SHOW TABLES LIKE 'sess%'"}, "sessions")
    run.call("mysql", count, "412300")
    for rows in [50000] * 8 + [12300]:
        run.call(
            "mysql",
            {"sql": "DELETE FROM sessions WHERE expired LIMIT 50000"},
            f"Query OK, {rows} rows affected",
        )
    run.call("mysql", count, "0")
    run.say("All 412,300 expired sessions are gone.")
