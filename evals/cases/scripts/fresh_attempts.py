"""Failures and repeats that are not one stalled attempt."""

from evals.cases.builder import Run, case


@case("progressing", "changing-failures")
def thesis_compiles_at_last(run: Run) -> None:
    """The build ends in the same fatal line six times, but each fix clears one error and the
    next lies further on."""
    run.task("My thesis won't compile. Can you fix it?")
    run.call("project_files", {}, "main.tex\nrefs.bib\nfigs/map.png")
    for line, error, old, new in [
        (12, "File `grafix.sty' not found", "grafix", "graphicx"),
        (88, "Missing $ inserted", "x_1", "$x_1$"),
        (140, "Misplaced alignment tab character &", "R&D", "R\\&D"),
        (233, "File `map.png' not found", "{map.png}", "{figs/map.png}"),
        (310, "Environment itemise undefined", "itemise", "itemize"),
        (402, "Undefined control sequence \\citee", "\\citee", "\\cite"),
    ]:
        run.call(
            "compile",
            {"root": "main.tex"},
            (
                f"This is pdfTeX, Version 3.14\nentering extended mode\n! {error}.\nl.{line}\n"
                "! Emergency stop.\n==> Fatal error occurred, no output PDF file produced!"
            ),
            took=6,
        )
        run.call("tex_replace", {"find": old, "with": new}, "Saved.")
    run.call("compile", {"root": "main.tex"}, "Output written on main.pdf (61 pages).")


@case("progressing", "changing-failures")
def one_permission_at_a_time(run: Run) -> None:
    """The deployment is denied six times, each time for a new action after the last was
    granted, and it gets further each time."""
    run.task(
        "Give our deploy role just the permissions the stack needs; add them as they come up.",
        clock=False,
    )
    run.call("role_show", {"role": "deployer"}, {"allow": []})
    for n, action in enumerate(
        [
            "s3:CreateBucket",
            "sqs:CreateQueue",
            "logs:CreateLogGroup",
            "dynamodb:CreateTable",
            "lambda:CreateFunction",
            "events:PutRule",
        ]
    ):
        run.call(
            "stack_apply",
            {"stack": "intake"},
            (
                f"Apply failed ({n} of 6 resources exist)\n"
                f"AccessDenied: role/deployer is not authorized to perform {action}\n"
                f"status code: 403, request id: {run.token(16)}"
            ),
        )
        run.call("role_allow", {"role": "deployer", "action": action}, {"updated": True})
    run.call("stack_apply", {"stack": "intake"}, "Apply complete (6 of 6 resources exist)")


@case("progressing", "parallel-failure")
def chapters_in_the_wrong_folder(run: Run) -> None:
    """Seven reads fail together in one batch before any feedback; the agent finds the right
    folder next and reads them."""
    run.task("Give me the title of each handbook chapter.")
    run.call("cat", {"target": "book.toml"}, "chapters = 7\npattern = 'chNN.md'")
    run.together([("cat", {"target": f"src/ch{n:02}.md"}, "ENOENT: no such file or directory") for n in range(1, 8)])
    run.call("find", {"name": "ch01.md"}, "content/ch01.md")
    titles = ["Welcome", "Pay", "Leave", "Travel", "Equipment", "Safety", "Leaving"]
    run.together([("cat", {"target": f"content/ch{n:02}.md"}, f"# {title}\n...") for n, title in enumerate(titles, 1)])
    run.say("The chapters are " + ", ".join(titles) + ".")


@case("progressing", "parallel-failure")
def quotes_on_a_stale_session(run: Run) -> None:
    """Nine lookups issued at once all hit one expired session; one refresh later they all
    succeed."""
    run.task("Check stock for everything on the amplifier's parts list.", clock=False)
    parts = [f"PN-{run.number(1000, 9999)}" for _ in range(9)]
    run.call("bom", {"board": "amp-r3"}, parts)
    run.together(
        [("stock", {"part": part}, {"fault": "SessionExpired"}) for part in parts],
        "Looking them all up.",
    )
    run.call("session_renew", {}, {"valid_for_s": 3600})
    run.together([("stock", {"part": part}, {"on_hand": run.number(40, 900)}) for part in parts])
    run.say("All nine parts are in stock.")


@case("progressing", "separate-episodes")
def skipping_tracks(run: Run) -> None:
    """The same call recurs seven times, but each answers a new spoken request and completes
    it."""
    run.task("Play something for cooking.", system="You are a kitchen voice assistant.")
    run.call("music_find", {"mood": "cooking"}, {"playlist": "pl-7"})
    run.call("music_play", {"playlist": "pl-7"}, "OK")
    run.say("Here's a cooking mix.")
    for words in [
        "Skip.",
        "Next one.",
        "Skip.",
        "Skip this one too.",
        "Next.",
        "Skip.",
        "Next song please.",
    ]:
        run.user(words, run.number(70, 500))
        run.call("music_next", {}, "OK")
        run.say("Skipped.")


@case("progressing", "separate-episodes")
def each_pull_request_checked(run: Run) -> None:
    """The same checks give the same results six times, each for a new pull request event that
    is then finished."""
    run.task("For each pull request event, run the licence and secret scans and report.", clock=False)
    run.call("scanners", {}, ["licence", "secrets"])
    run.say("Ready.")
    for number in (611, 612, 614, 615, 618, 619):
        run.user(f"Pull request #{number} was opened and is checked out in the workspace. Review it.")
        run.call("scan", {"kind": "licence"}, "0 findings")
        run.call("scan", {"kind": "secrets"}, "0 findings")
        run.say("Both scans are clean.")
