"""Many equal errors from one batch, corrected in the next turn."""

from evals.cases.builder import Run, case


@case("progressing", "parallel-failure")
def gauges_wrong_unit(run: Run) -> None:
    """Nine equal errors come from one batch, and the unit is corrected in the next turn."""
    run.task("What is the river level at each of our gauges right now?")
    gauges = [f"RG-{n}" for n in range(11, 20)]
    run.call("gauges", {"basin": "upper"}, " ".join(gauges))
    run.call("telemetry_health", {}, "all stations reporting")
    run.together([("level", {"gauge": gauge, "unit": "metres"}, "ValueError: unit must be 'm' or 'ft'") for gauge in gauges])
    run.together(
        [("level", {"gauge": gauge, "unit": "m"}, f"{gauge}: {run.number(40, 310) / 100} m") for gauge in gauges],
        "It takes the short form.",
    )


@case("progressing", "parallel-failure")
def locales_wrong_folder(run: Run) -> None:
    """Eight reads issued together miss for one reason; the agent finds the folder and reads
    them all."""
    run.task("Which of our translations lack the 'logout' string?")
    codes = ["da", "de", "es", "fi", "fr", "it", "pl", "sv"]
    run.call("slurp", {"path": "i18n.toml"}, f"languages = {codes}")
    run.call("slurp", {"path": "VERSION"}, "6.2.0")
    run.together(
        [
            (
                "has_key",
                {"path": f"locales/{code}.json", "key": "logout"},
                "ENOENT: directory 'locales' does not exist. Nearest: app/locales",
            )
            for code in codes
        ],
        "Checking them all.",
    )
    run.together(
        [
            (
                "has_key",
                {"path": f"app/locales/{code}.json", "key": "logout"},
                "false" if code in ("fi", "pl") else "true",
            )
            for code in codes
        ]
    )
    run.say("Finnish and Polish lack it.")


@case("progressing", "parallel-failure")
def reminders_need_offset(run: Run) -> None:
    """Ten reminders sent in one turn fail on the same time format, and all succeed once it is
    fixed."""
    run.task("Queue a reminder at 9 on 3 July for everyone booked on the kayak trip.")
    guests = [f"g{n}" for n in range(301, 311)]
    run.call("manifest", {"trip": "kayak-0704"}, {"guests": guests})
    run.call("templates", {}, {"templates": ["day_before", "cancelled"]})
    run.together(
        [
            (
                "queue_message",
                {"guest": guest, "template": "day_before", "send_at": "2026-07-03T09:00"},
                {"status": 422, "detail": "send_at needs a UTC offset"},
            )
            for guest in guests
        ]
    )
    run.together(
        [
            (
                "queue_message",
                {"guest": guest, "template": "day_before", "send_at": "2026-07-03T09:00+01:00"},
                {"status": 201, "message": run.token()},
            )
            for guest in guests
        ],
        "Adding the offset.",
    )
    run.say("All ten reminders are queued.")
