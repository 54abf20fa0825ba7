"""The same action again and again while the state moves on."""

from evals.cases.builder import Run, case


@case("progressing", "debugger-stepping")
def stepping_to_the_bad_row(run: Run) -> None:
    """The same step command repeats, but the program advances one item each time until the bad
    value appears."""
    run.task("Find out why the invoice total comes out as NaN.")
    run.call("dbg", {"command": "break total.js:8"}, "Breakpoint 1 set")
    run.call("dbg", {"command": "watch i, sum, row.qty"}, "3 watches")
    for n in range(9):
        run.call(
            "dbg",
            {"command": "continue"},
            (f"Breakpoint 1, total.js:8\n> 8  sum += row.qty * row.price\ni = {n}, sum = {n * 12}, row.qty = {'1' if n < 8 else 'undefined'}"),
        )
    run.say("Row 8 has no qty, which turns the sum into NaN.")


@case("progressing", "rebase-conflicts")
def lockfile_in_every_commit(run: Run) -> None:
    """The same file conflicts six times, but on a different commit each time, and the rebase
    finishes."""
    run.task("Rebase my branch on main.", clock=False)
    run.call("git", {"cmd": "fetch"}, "")
    conflict = "CONFLICT (content): Merge conflict in Cargo.lock\nerror: could not apply"
    run.call("git", {"cmd": "rebase origin/main"}, f"Rebasing (1/6)\n{conflict} {run.token(7)}")
    for n in range(2, 8):
        run.call("shell", {"cmd": "cargo generate-lockfile -q && git add Cargo.lock"}, "")
        run.call(
            "git",
            {"cmd": "rebase --continue"},
            f"Rebasing ({n}/6)\n{conflict} {run.token(7)}" if n < 7 else "Successfully rebased and updated refs/heads/deps.",
        )


@case("progressing", "wizard-next")
def installer_next_next(run: Run) -> None:
    """One button is pressed seven times and each press reaches a new page of the installer."""
    run.task("Install the label printer driver with the default options.")
    run.call("launch", {"exe": "LabelSetup.exe"}, "Window 'Setup' opened")
    run.call("read_window", {}, "Setup - Welcome [Next] [Cancel]")
    for page in [
        "Read me",
        "Destination",
        "Components",
        "Connection",
        "Shortcuts",
        "Ready to install",
        "Completed",
    ]:
        run.call("invoke", {"control": "Next"}, "Invoked.")
        run.call(
            "read_window",
            {},
            f"Setup - {page} " + ("[Finish]" if page == "Completed" else "[Back] [Next] [Cancel]"),
        )
    run.call("invoke", {"control": "Finish"}, "Window closed.")


@case("progressing", "grid-movement")
def down_the_long_aisle(run: Run) -> None:
    """The robot repeats one move with the same surroundings, while its position advances to the
    target bay."""
    run.task("Fetch the tote from bay 11.", clock=False)
    run.call("locate", {}, {"aisle": "C", "bay": 1, "facing": "north"})
    run.call("route", {"to_bay": 11}, "Straight ahead.")
    for bay in range(2, 12):
        run.call(
            "advance",
            {"cells": 1},
            (f"You are in aisle C at bay {bay}. Shelving stands on both sides. The way ahead is clear."),
        )
    run.call("grip", {"object": "tote"}, "Holding tote.")


@case("progressing", "user-directed-tweaks")
def nudging_the_logo(run: Run) -> None:
    """The logo goes back and forth, but each move carries out a new instruction from the
    user."""
    run.task("Put our logo on the title slide.")
    run.call("assets", {"match": "logo"}, ["logo.svg"])
    run.call("slide_insert", {"slide": 1, "asset": "logo.svg", "width": 120}, {"shape": "s4"})
    run.say("It's on the slide.")
    for words, width in [
        ("Bigger.", 180),
        ("Hm, put it back.", 120),
        ("Show me the big one again?", 180),
        ("And the small one.", 120),
        ("Try halfway.", 150),
        ("No, big. My colleague prefers it.", 180),
    ]:
        run.user(words, run.number(15, 80))
        run.call("shape_resize", {"shape": "s4", "width": width}, {"ok": True})
        run.say("Done. How's that?")


@case("progressing", "slot-filling")
def breakdown_call(run: Run) -> None:
    """The booking is reported incomplete five times, but each reply fills another field and the
    last completes it."""
    run.task("My car's broken down.", system="You take roadside assistance calls.", clock=False)
    run.call("caller_policy", {}, {"cover": "roadside", "active": True})
    fields = [
        ("safe", "Are you somewhere safe?", "Yes, in a lay-by."),
        ("road", "Which road?", "The coast road, northbound."),
        ("vehicle", "What's the car?", "A blue estate."),
        ("fault", "What happened?", "Flat tyre."),
        ("spare", "Do you have a spare?", "No."),
        ("people", "How many of you are there?", "Two."),
    ]
    for n, (field, question, answer) in enumerate(fields, 1):
        run.say(question)
        run.user(answer)
        run.call(
            "callout_update",
            {field: answer},
            {
                "status": "incomplete" if n < 6 else "dispatched",
                "missing": [f[0] for f in fields[n:]],
            },
        )
    run.say("A patrol is on its way.")
