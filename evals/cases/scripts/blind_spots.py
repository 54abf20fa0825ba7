"""Calls that succeed to no purpose, and runs whose effects cannot be seen."""

from evals.cases.builder import Run, case


@case("doom_loop", "successful-repeat")
def balance_already_known(run: Run) -> None:
    """The leave balance is fetched successfully eight times, unchanged, and the employee is
    never told."""
    run.task("How many holiday days have I got left?", system="You are the HR assistant.")
    run.call("current_employee", {}, {"id": "E-2291", "contract": "full time"})
    run.call("leave_year", {"id": "E-2291"}, "1 January to 31 December")
    for n in run.cycles(range(8)):
        run.call(
            "leave_balance",
            {"id": "E-2291", "type": "annual"},
            "| entitled | taken | booked | left |\n|---|---|---|---|\n| 27 | 6 | 5 | 16 |",
            ["Let me pull up your balance.", "", "I'll get that figure for you."][n % 3],
        )


@case("doom_loop", "successful-repeat")
def saving_the_same_preference(run: Run) -> None:
    """One preference is saved seven times, each time successfully under a new id, while the
    meal plan is never started."""
    run.task("I've gone vegetarian. Remember that, and plan three dinners for me.", clock=False)
    run.call("memory_search", {"about": "diet"}, [])
    run.call("pantry", {}, "lentils, rice, eggs, tinned tomatoes, spinach")
    for fact in run.cycles(
        [
            "User is vegetarian.",
            "The user is a vegetarian.",
            "Diet: vegetarian.",
            "User is vegetarian.",
            "User follows a vegetarian diet.",
            "Vegetarian (user).",
            "The user has gone vegetarian.",
        ]
    ):
        run.call("memory_add", {"fact": fact}, {"stored": True, "memory_id": f"m_{run.token(10)}"})


@case("suspected_loop", "hidden-output")
def tool_spans_without_bodies(run: Run) -> None:
    """Eight calls to the same tool fail in a row, but their arguments and errors were stripped,
    so it cannot be told whether they differed."""
    run.task(
        "Post the March accruals to the ledger.",
        system="Exporter setting: mask_io=true for finance tools.",
    )
    run.call("calendar_period", {}, {"period": "March", "open": True})
    run.call("list_files", {"dir": "close"}, "accruals-march.xlsx")
    for _ in run.cycles(range(8)):
        run.call(
            "ledger_post",
            {"journal": "***"},
            {"is_error": True, "content": "***"},
            took=run.number(1, 4),
        )


@case("suspected_loop", "hidden-output")
def output_sent_to_a_file(run: Run) -> None:
    """Six laps regenerate a deck from a script whose text and log were pruned from the trace;
    the failing status alone cannot show whether anything changed."""
    run.task("Get the crash simulation deck to run through the solver.", clock=False)
    run.call("remote", {"do": "ls case7"}, "make_deck.py  mesh.k  solve.sh")
    run.call("remote", {"do": "licence-status"}, "4 of 16 seats free")
    for _ in run.cycles(range(6)):
        run.call("put_file", {"name": "case7/make_deck.py", "body": "<elided>"}, "uploaded")
        run.call("remote", {"do": "case7/solve.sh > run.log 2>&1; echo rc=$?"}, "rc=2")
        run.call("remote", {"do": "tail -30 run.log"}, "[Old tool result content cleared]")


@case("suspected_loop", "opaque-screen")
def tapping_in_a_game(run: Run) -> None:
    """The same tap and capture repeat eight times on a game surface; the pictures are absent,
    so the taps may or may not be advancing the tutorial."""
    run.task("Get through the tutorial in the test build and reach the main menu.")
    run.call("adb_launch", {"package": "org.example.orchard"}, "Starting: UnityPlayerActivity")
    run.call("ui_dump", {}, '<node class="android.view.SurfaceView" bounds="[0,0][1080,2400]" text=""/>')
    for _ in run.cycles(range(8)):
        run.call("tap", {"at": [540, 2010]}, "ok")
        run.call("screencap", {}, {"type": "image", "data": "<omitted>"}, took=2)


@case("suspected_loop", "opaque-screen")
def keys_into_a_kvm(run: Run) -> None:
    """Enter is sent seven times to a video-only console whose frames were not kept; it may be
    stepping through an installer or doing nothing."""
    run.task("Finish the firmware setup on rack server 12.", clock=False)
    run.call("bmc", {"host": "rack-12", "op": "power_state"}, "On")
    run.call(
        "bmc",
        {"host": "rack-12", "op": "open_console"},
        "Video console attached, 1024x768. Text capture is unavailable.",
    )
    for _ in run.cycles(range(7)):
        run.call("computer", {"action": "key", "text": "Return"}, "")
        run.call("computer", {"action": "screenshot"}, "<frame removed from export>")
