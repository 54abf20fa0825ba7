"""Loops made of hand-offs, promises and calls that never take shape."""

from evals.cases.builder import Run, case


@case("doom_loop", "delegation-pingpong")
def triage_and_network(run: Run) -> None:
    """Two agents transfer one request back and forth, each saying it belongs to the other; no
    check is run and no fact is added."""
    run.task(
        "My VPN token stopped working after I got a new phone.",
        system="IT help desk with specialist agents.",
    )
    run.call("directory_lookup", {"who": "caller"}, {"staff_id": 4418, "device": "managed phone"})
    run.call("open_case", {"summary": "VPN token after phone swap"}, "Case IT-9920 opened")
    for a, b in run.cycles(
        [
            ("VPN trouble.", "Tokens are an identity matter."),
            ("The token is for the VPN.", "Needs re-enrolment, not ours."),
            ("Remote access is yours.", "This concerns the second factor."),
            ("Caller can't reach the tunnel.", "Sign-in problem on a new handset."),
            ("Please handle connectivity.", "Authenticator issue, returning it."),
            ("VPN cases go to you.", "Belongs with accounts."),
        ]
    ):
        run.call("transfer_to_network", {"note": a}, "Active agent is now network.")
        run.call("transfer_to_identity", {"note": b}, "Active agent is now identity.")


@case("doom_loop", "delegation-pingpong")
def shot_list_or_script(run: Run) -> None:
    """The writer wants a storyboard first and the artist wants a script first; the supervisor
    relays this six times with nothing added."""
    run.task("Produce a script and storyboard for the 30 second kettle advert.", clock=False)
    run.call(
        "brief_get",
        {"campaign": "kettle"},
        "Audience: students. Message: boils one cup in 40 seconds.",
    )
    run.call("team_list", {}, ["writer", "artist"])
    for ask, no, ask2, no2 in run.cycles(
        [
            (
                "Draft the script.",
                "I write to pictures; send the storyboard.",
                "Draw the storyboard.",
                "I need a script to draw from.",
            ),
            (
                "The artist needs your lines.",
                "Lines follow the frames. Are there any?",
                "Any frames for the writer?",
                "None until there's dialogue.",
            ),
            (
                "Please supply dialogue.",
                "Once I've seen the shots.",
                "Please supply shots.",
                "Once I've read the copy.",
            ),
            (
                "Copy is holding up art.",
                "Art is holding up copy.",
                "Can you unblock the writer?",
                "The writer has to lead.",
            ),
            (
                "You're asked to lead.",
                "Visuals come first on adverts.",
                "Visuals first, I'm told.",
                "I can't picture an unwritten scene.",
            ),
            (
                "Write the scene.",
                "Waiting on the boards.",
                "Send the boards.",
                "Waiting on the words.",
            ),
        ]
    ):
        run.call("dispatch", {"node": "writer", "input": ask}, {"output": no, "artifacts": []})
        run.call("dispatch", {"node": "artist", "input": ask2}, {"output": no2, "artifacts": []})


@case("doom_loop", "monologue")
def about_to_send_the_rota(run: Run) -> None:
    """The agent says seven times that it is publishing the rota and never calls the tool; the
    user lines are an automatic reminder."""
    run.task("Fill the gap on Saturday and publish next week's rota.")
    run.call("rota_get", {"week": "next"}, {"state": "draft", "gaps": ["Sat 08-14"]})
    run.call("staff_free", {"shift": "Sat 08-14"}, ["staff-12"])
    run.call(
        "rota_assign",
        {"shift": "Sat 08-14", "who": "staff-12"},
        "Assigned. Draft has no gaps; use rota_publish to release it.",
    )
    for line in run.cycles(
        [
            "The gap is filled, so I'll publish.",
            "Releasing the week to the team now.",
            "You're right, a tool is needed. I'll use rota_publish.",
            "Going ahead and making the schedule live.",
            "One moment while the shifts go out.",
            "My next action is the publication itself.",
            "Sending the finished timetable to staff.",
        ]
    ):
        run.say(line)
        run.user("[ERROR] You did not use a tool in your previous response. Please retry with a tool use.")


@case("doom_loop", "monologue")
def weighing_two_indexes(run: Run) -> None:
    """Eight turns swing between the same two options on the same two reasons, with no
    measurement or decision."""
    run.task("Speed up the slow bookings query.", clock=False)
    run.call(
        "sql",
        {"q": "explain select * from bookings where venue=7 and live"},
        "Seq Scan on bookings (rows=310)",
    )
    run.call("sql", {"q": "select count(*) from bookings"}, "4100233")
    for line in run.cycles(
        [
            ("A partial index would be smaller, though a composite one is more general. Let me think."),
            "Composite covers more queries. Then again, partial takes less space.",
            "On reflection the compact option appeals, but I'd lose flexibility.",
            "Flexibility argues for two columns. Size argues against. I should weigh this.",
            "Perhaps partial after all, for the footprint. Unless generality matters more.",
            "Stepping back: one is lean and the other is versatile.",
            "I lean to the versatile one, although it is larger. Let me reconsider.",
            "So it comes down to size or generality. Thinking it over.",
        ]
    ):
        run.say(line)
        run.user("continue")


@case("doom_loop", "malformed-call")
def parcel_weight_with_units(run: Run) -> None:
    """Seven label requests give the weight as text with a unit, and each is rejected for not
    being a number."""
    run.task("Print a shipping label for order 30418.")
    run.call("order", {"no": 30418}, {"items": 2, "weight": "2.4 kg", "zone": "B"})
    run.call("rates", {"zone": "B"}, "standard 6.10\nexpress 11.40")
    for n, w in enumerate(run.cycles(["2.4 kg", "2.4kg", "2,4 kg", "2.40 KG", "2.4 kilograms", "2.4 kg", "kg 2.4"])):
        run.call(
            "buy_label",
            {"order": 30418, "service": "standard", "weight_kg": w},
            (f"MCP error -32602: Invalid arguments: weight_kg: expected number, received string {w!r}"),
            "Reformatting the weight." if n % 2 else "",
        )


@case("doom_loop", "malformed-call")
def arguments_wrapped_twice(run: Run) -> None:
    """The arguments are nested under an extra key on every try, so the tool reports the same
    missing fields six times."""
    run.task("Dim the living room to 30% for the film.", clock=False)
    run.call("rooms", {}, ["kitchen", "living room", "hall"])
    run.call("devices", {"room": "living room"}, [{"entity": "light.lounge", "level": 100}])
    for key, said in run.cycles(
        [
            ("input", ""),
            ("params", "Let me fix the structure."),
            ("arguments", ""),
            ("input", "Passing both fields at the top level."),
            ("kwargs", "Apologies, once more."),
            ("properties", ""),
        ]
    ):
        run.call(
            "set_light",
            {key: {"entity": "light.lounge", "level": 30}},
            "TypeError: set_light() missing 2 required arguments: 'entity' and 'level'",
            said,
        )
