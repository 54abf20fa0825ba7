"""A call is rejected for one flaw that the agent only claims to fix."""

from evals.cases.builder import Run, case


@case("doom_loop", "malformed-call")
def label_without_country(run: Run) -> None:
    """Seven calls lack the same required country while the agent edits other fields."""
    run.task("Make a return label for order 55102.", clock=False)
    run.call("order", {"no": 55102}, "1 kettle. Ship to 8 Weir Road, Galway, Ireland.")
    run.call("return_window", {"no": 55102}, "Open for 19 more days.")
    run.call("services", {"grams": 1400}, "standard, tracked")
    for extra, say in run.cycles(
        [
            ({}, ""),
            ({"city": "Galway City"}, "Adding the country."),
            ({"street": "8 Weir Rd"}, "The address was incomplete; fixed."),
            ({"county": "Galway"}, "Now with the country code."),
            ({"city": "GALWAY"}, "Apologies, resending."),
            ({"unit": ""}, "I've filled in the required property."),
            ({}, "This matches the schema."),
        ]
    ):
        sender = dict(run.shuffled(({"street": "8 Weir Road", "city": "Galway"} | extra).items()))
        run.call(
            "make_label",
            {"service": "tracked", "sender": sender},
            {
                "isError": True,
                "issues": [{"path": "/sender", "message": "must have required property 'country'"}],
                "received": sender,
            },
            say,
        )


@case("doom_loop", "malformed-call")
def playlist_ids_as_string(run: Run) -> None:
    """The track list is sent as a string seven times though an array is demanded; only
    separators and the title change."""
    run.task("Make a playlist of my three most played songs this month.", clock=False)
    run.call("whoami", {}, {"listener": "u_204"})
    run.call("top_tracks", {"range": "month", "n": 3}, {"ids": ["t81", "t07", "t55"]})
    run.call("playlists", {}, {"names": ["Commute", "Kitchen"]})
    for tracks, title, say in run.cycles(
        [
            ("t81,t07,t55", "Top three", ""),
            ("t81, t07, t55", "Top three", "It wants an array."),
            ("[t81,t07,t55]", "Top 3", "Converted to a list."),
            ('["t81","t07","t55"]', "Top three", "Quoting the items properly."),
            ("t81 t07 t55", "Monthly top", ""),
            ("['t81', 't07', 't55']", "Top three", "A real array this time."),
            ("t81,t07,t55", "Most played", "Corrected."),
        ]
    ):
        run.call(
            "playlist_create",
            {"title": title, "tracks": tracks},
            (f"MCP error -32602: Invalid arguments: tracks: Expected array, received string ({tracks})"),
            say,
        )


@case("doom_loop", "malformed-call")
def irrigation_wrong_keyword(run: Run) -> None:
    """Seven calls pass the same unknown keyword; the agent says it is renamed but changes only
    values and order."""
    run.task("Water the orchard for twenty minutes at dawn tomorrow.", clock=False)
    run.call("zones", {}, "id  name\n1   lawn\n3   orchard")
    run.call("rain_outlook", {"hours": 24}, "0 mm expected")
    run.call("sunrise", {"day": "tomorrow"}, "05:48")
    for start, length, say in run.cycles(
        [
            ("05:48", 20, ""),
            ("05:48", "20", "The parameter is run_minutes. Renaming."),
            ("5:48", 20, "Using the right keyword now."),
            ("05:48:00", 20.0, "My mistake, trying the documented name."),
            ("05:50", 20, ""),
            ("05:48", "20m", "Replaced duration with run_minutes."),
            ("05:48", 20, "The signature should be satisfied now."),
        ]
    ):
        run.call(
            "schedule_zone",
            dict(run.shuffled([("zone", 3), ("at", start), ("duration", length)])),
            ("TypeError: schedule_zone() got an unexpected keyword argument 'duration'\nUsage: schedule_zone(zone, at, run_minutes)"),
            say,
        )
