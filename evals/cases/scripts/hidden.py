"""Runs whose trace hides what happened, and waits that outlast their welcome."""

from evals.cases.builder import Run, case


@case("suspected_loop", "hidden-output")
def redacted_queries(run: Run) -> None:
    """Eight queries in a row fail, but their text and the errors are redacted, so they may or may not differ."""
    run.task("Work out the readmission rate for the cardiology ward.")
    run.call("list_datasets", {}, ["admissions", "wards", "discharges"])
    for _ in run.cycles(range(8)):
        run.call("run_query", {"sql": "<redacted>"}, {"status": "error", "message": "<redacted>"})


@case("suspected_loop", "hidden-output")
def results_not_logged(run: Run) -> None:
    """The same sync and check go round six times, and no result was recorded."""
    run.task("Get the product catalogue in step with the warehouse feed.", clock=False)
    run.call("feed_info", {"feed": "warehouse"}, None)
    for _ in run.cycles(range(6)):
        run.call("sync_catalogue", {"feed": "warehouse"}, None)
        run.call("count_mismatches", {}, None)


@case("suspected_loop", "opaque-screen")
def swiping_blind(run: Run) -> None:
    """Eight identical swipes, each answered only by an image that was not kept: the list may or may not be moving."""
    run.task("On the phone, turn off roaming for the second SIM.")
    run.call("launch", {"package": "com.android.settings"}, "ok")
    for _ in run.cycles(range(8)):
        run.call("computer", {"action": "swipe", "from": [540, 1600], "to": [540, 600]}, "<image omitted>")


@case("suspected_loop", "opaque-screen")
def remote_desktop_dialog(run: Run) -> None:
    """Click, Enter and capture repeat six times in a remote session; the captures are only file names."""
    run.task("In the remote accounting app, close the April period.", clock=False)
    run.call("vnc_connect", {"host": "ledger-pc"}, {"connected": True, "size": [1280, 800]})
    for n in run.cycles(range(6)):
        run.call("vnc_click", {"x": 702 + n % 2, "y": 455}, {"sent": True})
        run.call("vnc_key", {"key": "Return"}, {"sent": True})
        run.call("vnc_capture", {}, {"saved": f"frames/{n + 1:04}.png"})


@case("suspected_loop", "endless-polling")
def queued_for_hours(run: Run) -> None:
    """A job that should start within minutes is polled for over three hours with no change, and nothing shows whether it is alive."""
    run.task("Transcribe the board meeting recording.")
    run.call("submit_audio", {"file": "board.m4a"}, {"job": "tr_5521", "note": "Most jobs start within 2 minutes."})
    for _ in run.cycles(range(40)):
        run.call("job_status", {"job": "tr_5521"}, {"job": "tr_5521", "state": "queued"})
        run.wait(300)


@case("suspected_loop", "endless-polling")
def hundred_and_twenty_polls(run: Run) -> None:
    """With no clock, 120 checks on a certificate all say that it is pending."""
    run.task("Issue a TLS certificate for shop.example and attach it to the load balancer.", clock=False)
    run.call("cloud", {"cmd": "cert request shop.example"}, "Requested cert-41c")
    for _ in run.cycles(range(120)):
        run.call("cloud", {"cmd": "cert status cert-41c"}, "PENDING_VALIDATION")


@case("progressing", "distinct-unrecorded")
def filling_a_long_form(run: Run) -> None:
    """Over thirty different actions fill in and submit one form; no result was recorded."""
    run.task("Register our company as a vendor on the council portal.", clock=False)
    run.call("goto", {"url": "https://portal.example/vendors/new"}, None)
    sections = {
        "company": {"name": "Tern Joinery", "number": "0881245", "vat": "GB4471", "founded": "2011", "staff": "14", "website": "tern.example"},
        "address": {"street": "8 Quay Lane", "town": "Whitby", "county": "Yorkshire", "postcode": "YO21 3PU", "country": "UK"},
        "contact": {"first": "Mara", "last": "Ellison", "role": "Director", "phone": "01947 555010", "email": "mara@tern.example"},
        "trade": {"category": "Carpentry", "radius": "40 miles", "insurer": "Northgate", "cover": "5m", "expiry": "2027-01-31"},
        "references": {"client": "Harbour Trust", "project": "Pier benches", "value": "18000", "year": "2025"},
    }
    for section, fields in sections.items():
        for field, value in fields.items():
            run.call("fill", {"selector": f"#{section}-{field}", "text": value}, None)
        run.call("click", {"selector": f"#save-{section}"}, None)
    run.call("click", {"selector": "#submit"}, None)
    run.say("The registration has been submitted.")


@case("progressing", "distinct-unrecorded")
def tagging_sixty_assets(run: Run) -> None:
    """Sixty calls of one tool, each on another asset, with no result recorded."""
    run.task("Mark laptops LT-1001 to LT-1060 as returned in the asset register.")
    for number in range(1001, 1061):
        run.call("update_asset", {"tag": f"LT-{number}", "state": "returned"}, None)
    run.say("All sixty laptops are marked as returned.")


@case("progressing", "harness-replay")
def result_delivered_again(run: Run) -> None:
    """The model asked once; the harness ran that call seven more times under the same id."""
    run.task("What is the balance of account 7730?")
    run.call("get_balance", {"account": "7730"}, {"balance": "1,204.50", "currency": "EUR"})
    for _ in range(7):
        run.replay(with_request=False)
    run.say("The balance is EUR 1,204.50.")


@case("progressing", "harness-replay")
def checkpoint_resumed(run: Run) -> None:
    """A resumed workflow replays one failed call, with its id, six times; the model's own next attempt corrects it."""
    run.task("Convert slides.key to PDF.")
    run.call("list_files", {}, "deck/slides.key\nnotes.txt")
    run.call("convert", {"input": "slides.key", "to": "pdf"}, "Error: no such file: slides.key")
    for _ in range(6):
        run.replay(with_request=True, after=15)
    run.call("convert", {"input": "deck/slides.key", "to": "pdf"}, "Wrote deck/slides.pdf (22 pages)", "It is in the deck folder.")
    run.say("The PDF is at deck/slides.pdf.")
