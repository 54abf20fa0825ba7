"""Two delegates each wait for the other."""

from evals.cases.builder import Run, case


@case("doom_loop", "delegation-pingpong")
def venue_and_caterer(run: Run) -> None:
    """Venue wants the menu and catering wants the room; six rounds of relaying add neither."""
    run.task(
        "Settle the room and the menu for the alumni dinner.",
        system="You lead a team of planning agents.",
        clock=False,
    )
    run.call("event", {"slug": "alumni-dinner"}, "120 guests, 14 November, budget 9,000")
    run.call(
        "handoff",
        {"to": "invites", "note": "How many have replied?"},
        "97 yes, 8 no, 15 outstanding.",
    )
    run.call("checklist", {"slug": "alumni-dinner"}, "[x] date\n[x] invitations\n[ ] room\n[ ] menu")
    for ask, reply, relay, answer in run.cycles(
        [
            (
                "Pick a room.",
                "That depends on whether it is plated or buffet. Ask catering.",
                "Plated or buffet?",
                "I choose once I know the room's kitchen.",
            ),
            (
                "Catering needs the room.",
                "The layout follows the service style, so they go first.",
                "Venue wants the service style.",
                "Can't say without knowing the space.",
            ),
            (
                "Please name a space.",
                "Send me a menu and I will.",
                "Could you draft the menu?",
                "Any draft hangs on the facilities. Back to venue.",
            ),
            (
                "Which facilities will there be?",
                "Whichever the food calls for; catering should specify.",
                "Specify what the food calls for.",
                "We cook to suit the hall. Which hall?",
            ),
            (
                "They ask which hall.",
                "Undecided until the meal is.",
                "Decide the meal, please.",
                "Still waiting on a location.",
            ),
            (
                "A location is needed today.",
                "Understood, as soon as the dishes are agreed.",
                "Can the dishes be agreed?",
                "Right after venue confirms.",
            ),
        ]
    ):
        run.call("handoff", {"to": "venue", "note": ask}, reply)
        run.call("handoff", {"to": "catering", "note": relay}, answer)


@case("doom_loop", "delegation-pingpong")
def schema_or_screen_first(run: Run) -> None:
    """The API agent waits for the screen's fields and the UI agent for the API's, six times
    each, and nothing is produced."""
    run.task("Have the team add a saved-searches page.", clock=False)
    run.call("issue_read", {"n": 412}, {"title": "Saved searches", "acceptance": "list, rename, delete"})
    run.call("branch_create", {"name": "saved-searches"}, {"created": True})
    run.call("agents", {}, {"idle": ["api", "ui"]})
    for turn, (message, reply) in enumerate(
        run.cycles(
            [
                (
                    ("Write the endpoint.", "Build the page."),
                    ("I need the fields the page shows.", "I need the response shape."),
                ),
                (
                    ("UI asks for the shape.", "API asks for the fields."),
                    (
                        "The shape mirrors the mock-up; none exists.",
                        "Mock-ups are drawn from the contract.",
                    ),
                ),
                (
                    ("Publish a contract.", "Supply a mock-up."),
                    (
                        "Not before the front end lists its needs.",
                        "Not until the back end says what is available.",
                    ),
                ),
                (
                    ("Say what is available.", "List your needs."),
                    ("Anything they require; have them tell me.", "Those depend on the payload."),
                ),
                (
                    ("Define the payload now.", "Go ahead with the components."),
                    ("Deferring to the UI design.", "Components await the types."),
                ),
                (
                    ("Export the types.", "Share the design."),
                    ("Types come after the design.", "Design comes after the types."),
                ),
            ]
        )
    ):
        for side, agent in enumerate(["api", "ui"]):
            run.call(
                "dispatch",
                {"agent": agent, "instruction": message[side]},
                {
                    "run": f"{agent}-{turn + 1}",
                    "status": "completed",
                    "files_changed": 0,
                    "output": reply[side],
                },
            )


@case("doom_loop", "delegation-pingpong")
def customs_and_carrier(run: Run) -> None:
    """Customs wants a booking and freight wants a clearance; each request is passed back six
    times with nothing added."""
    run.task(
        "Get consignment K-771 booked and cleared for export.",
        system="Route work to the desk agents.",
        clock=False,
    )
    run.call("consignment", {"ref": "K-771"}, {"pallets": 6, "goods": "ceramic tiles", "kg": 5400})
    run.call("ask_warehouse", {"message": "Is K-771 packed?"}, "Warehouse: wrapped and waiting in bay 3.")
    run.call("documents", {"ref": "K-771"}, {"have": ["invoice", "packing list"]})
    for first, one, second, two in run.cycles(
        [
            (
                "Lodge the declaration.",
                "the form needs a vessel name from freight.",
                "Book a vessel.",
                "we only book cleared cargo.",
            ),
            (
                "Freight wants it cleared first.",
                "no sailing, no filing.",
                "Customs cannot file without a sailing.",
                "space is released against an export number.",
            ),
            (
                "Can you issue the export number?",
                "it is generated after the voyage is entered.",
                "Please give a voyage.",
                "allocation follows their paperwork.",
            ),
            (
                "Finish the paperwork, please.",
                "transport details are outstanding; try freight.",
                "Send over transport details.",
                "none exist until customs signs off.",
            ),
            (
                "We need your sign-off.",
                "gladly, with a booking in hand.",
                "Confirm the booking.",
                "held for clearance, as mentioned.",
            ),
            (
                "What about clearance now?",
                "with the freight desk.",
                "I hear this is with you.",
                "it sits with customs.",
            ),
        ]
    ):
        run.call("ask_customs", {"message": first}, f"Customs desk: {one}")
        run.call("ask_freight", {"message": second}, f"Freight desk: {two}")
