"""Repetitive work that moves on with every call."""

from evals.cases.builder import Run, case


@case("progressing", "pagination")
def grants_by_cursor(run: Run) -> None:
    """Every call uses the cursor from the last and returns new grants, until the cursor runs
    out."""
    run.task("Total up this year's small grants.")
    run.call("api_schema", {"type": "Grant"}, "ref: ID, amount: Int, scheme: String")
    run.call("api_schemes", {}, ["small", "capital"])
    cursor, total = None, 0
    for page in range(9):
        rows = [{"ref": f"G-{410 + page * 4 + i}", "amount": run.number(2, 9) * 250} for i in range(4)]
        following = run.token(14) if page < 8 else None
        run.call(
            "graphql",
            {"operation": "Grants", "variables": {"scheme": "small", "after": cursor}},
            {"nodes": rows, "endCursor": following},
        )
        cursor = following
        total += sum(int(str(row["amount"])) for row in rows)
    run.say(f"The 36 small grants come to {total:,}.")


@case("progressing", "pagination")
def turning_the_minutes(run: Run) -> None:
    """The same argument-free call turns to a new page each time, and the wanted vote is found
    on the last."""
    run.task("Find how the parish council voted on the footbridge.", clock=False)
    run.call("archive_search", {"for": "parish minutes"}, "minutes-spring.pdf (scanned, no text search)")
    run.call(
        "viewer_open",
        {"doc": "minutes-spring.pdf"},
        "Page 1 of 12\nParish Council. Agenda and attendance.",
    )
    for n, item in enumerate(
        [
            "Allotment rents",
            "Street lighting",
            "Hall roof",
            "Dog bins",
            "Summer fair",
            "Bus shelter",
            "Cemetery hedge",
        ],
        2,
    ):
        run.call(
            "viewer_next",
            {},
            (f"Page {n} of 12\nParish Council, minutes of meeting\n{item}: the clerk's report was noted. No vote was taken."),
        )
    run.call(
        "viewer_next",
        {},
        ("Page 9 of 12\nParish Council, minutes of meeting\nFootbridge: repair approved, 6 for and 2 against."),
    )
    run.say("The repair was approved by six votes to two (page 9).")


@case("progressing", "batch-work")
def leavers_lose_access(run: Run) -> None:
    """A three-call lap with identical acknowledgements repeats for seven different accounts
    from a finite list."""
    run.task("Offboard the contractors whose contracts ended on Friday.")
    accounts = [f"ctr-{n}" for n in (104, 117, 121, 138, 140, 152, 166)]
    run.call("hr_report", {"name": "ended_contracts"}, "\n".join(accounts))
    run.call("checklist", {"name": "offboarding"}, "Suspend, end sessions, release the licence.")
    for account in accounts:
        for tool in ("idp_suspend", "idp_end_sessions", "licence_release"):
            run.call(tool, {"account": account}, "204 No Content")
    run.say("All seven contractors are offboarded.")


@case("progressing", "batch-work")
def levelling_podcast_episodes(run: Run) -> None:
    """The same long command and warning recur, but each converts a different episode and the
    list is finished."""
    run.task("Normalise the loudness of every episode in raw/.", clock=False)
    run.call("cmd", {"c": "ls raw"}, "  ".join(f"ep{n:02}.wav" for n in range(1, 11)))
    run.call("cmd", {"c": "mkdir out"}, "")
    for n in range(1, 11):
        run.call(
            "cmd",
            {"c": (f"ffmpeg -hide_banner -loglevel warning -i raw/ep{n:02}.wav -af loudnorm=I=-16:TP=-1.5:LRA=11 -ar 44100 out/ep{n:02}.mp3")},
            "Guessed Channel Layout for Input Stream #0.0 : stereo",
        )
    run.call("cmd", {"c": "ls out | wc -l"}, "10")


@case("progressing", "repetitive-text")
def allergen_cards(run: Run) -> None:
    """Each reply repeats a mandatory template, as asked, for a different dish that has just
    been fetched."""
    run.task("Write an allergen card for each dish on today's menu, with the full standard wording on each.")
    dishes = {
        "Leek soup": "celery",
        "Fish pie": "fish",
        "Satay": "peanuts",
        "Omelette": "egg",
        "Rarebit": "milk",
        "Tofu bowl": "soya",
        "Flatbread": "gluten",
    }
    run.call("menu_today", {}, list(dishes))
    run.call(
        "house_style",
        {"item": "allergen card"},
        "List all seven allergens with yes or no, then the kitchen notice.",
    )
    card = ""
    for dish, allergen in dishes.items():
        run.call("recipe", {"dish": dish}, {"allergens": [allergen]}, card)
        rows = "\n".join(f"{a:.<24} {'YES' if a == allergen else 'no'}" for a in dishes.values())
        card = f"{'*' * 40}\n{dish}\n{rows}\nPrepared in a kitchen that handles all of the above. Please tell staff about any allergy.\n{'*' * 40}"
    run.say(card)


@case("progressing", "repetitive-text")
def scarf_row_by_row(run: Run) -> None:
    """The long, nearly identical lines are the written-out knitting rows the user asked for,
    and the row numbers advance to the end."""
    run.task("Write out my scarf chart in words, every row in full, a section at a time.", clock=False)
    run.call("chart_open", {"name": "scarf"}, {"rows": 48, "sections": 6})
    run.call("chart_legend", {}, "| = knit, - = purl")
    text = ""
    for n, colour in enumerate(["navy", "cream", "rust", "cream", "moss", "navy"]):
        run.call(
            "chart_section",
            {"index": n + 1},
            f"rows {n * 8 + 1}-{n * 8 + 8}, {colour}: ||--||--||--||--",
            text,
        )
        text = "\n".join(f"Row {n * 8 + i} ({colour}): " + "k2, p2, " * 4 + "turn." for i in range(1, 9))
    run.say(text + "\nCast off loosely.")
