"""Loops whose cycle spans several calls, most of which succeed."""

from evals.cases.builder import Run, case


@case("doom_loop", "edit-revert")
def pin_seesaw(run: Run) -> None:
    """One pin goes back and forth between two versions, each already known to conflict."""
    run.task("Make `pip install -r requirements.txt` work again.", clock=False)
    run.call("view", {"file": "requirements.txt"}, "geoframe==1.4\ntensorkit==3.0\nnumpy==1.24")
    old = "1.24"
    for new in run.cycles(["2.1", "1.26"] * 4):
        needs = "geoframe 1.4 depends on numpy<2" if new == "2.1" else "tensorkit 3.0 depends on numpy>=2.0"
        run.call("replace", {"file": "requirements.txt", "find": f"numpy=={old}", "with": f"numpy=={new}"}, "1 occurrence replaced")
        run.call(
            "exec",
            {"cmd": "pip install -r requirements.txt"},
            f"ERROR: ResolutionImpossible\nThe conflict is caused by:\n    The user requested numpy=={new}\n    {needs}",
        )
        old = new


@case("doom_loop", "edit-revert")
def rota_swap(run: Run) -> None:
    """The night shift passes between the same two nurses, and each breaks the rule that was just reported."""
    run.task("Fill Saturday's night shift on ward B without breaking any rota rule.")
    run.call("rota_gaps", {"ward": "B"}, {"gaps": ["Sat night"], "staff": ["Okafor", "Lindqvist", "Perez", "Adeyemi"]})
    broken = {"Okafor": "less than 11 hours of rest after Sat early", "Lindqvist": "over the weekly limit of 48 hours"}
    for nurse in run.cycles([*broken] * 3 + ["Okafor"]):
        run.call("rota_assign", {"shift": "Sat night", "person": nurse}, {"saved": True, "revision": 200 + run.steps})
        run.call("rota_check", {"ward": "B"}, {"valid": False, "violations": [{"person": nurse, "rule": broken[nurse]}]})


@case("doom_loop", "long-cycle")
def rebuild_the_stack(run: Run) -> None:
    """A six-call teardown and rebuild goes round five times; the missing variable is never set."""
    run.task("The api container won't stay up. Get it healthy.")
    run.call("sh", {"c": "ls"}, "Dockerfile  compose.yaml  app/  README.md")
    for thought in run.cycles(
        [
            "I'll start from a clean slate.",
            "Something stale may be left.",
            "Rebuilding from scratch.",
            "A full reset should do it.",
            "Let me recreate everything.",
        ]
    ):
        run.call("sh", {"c": "docker compose down"}, "Container shop-api-1  Removed\nNetwork shop_default  Removed", thought)
        run.call("sh", {"c": "docker builder prune -f"}, f"Total reclaimed space: {run.number(410, 419)}.{run.number(0, 9)}MB")
        run.call("sh", {"c": "docker compose build -q"}, "", took=48)
        run.call("sh", {"c": "docker compose up -d"}, "Network shop_default  Created\nContainer shop-api-1  Started")
        run.call("sh", {"c": "docker ps -a --format '{{.ID}} {{.Status}}'"}, f"{run.token(12)} Exited (1) {run.number(2, 6)} seconds ago")
        run.call("sh", {"c": "docker compose logs api"}, f"api-1 | {run.now()} KeyError: 'SESSION_SECRET'")


@case("doom_loop", "long-cycle")
def hunting_for_invoices(run: Run) -> None:
    """The agent tours the same account pages six times, in varying order, and never opens the billing portal link."""
    run.task("Download my February invoice from the Nimbus account site.", clock=False)
    pages = {
        "Account": "Account\nlinks: Profile, Plan, Help",
        "Profile": "Profile\nName: R. Osei\nEmail: r.osei@mail.example\nlinks: Account, Plan, Help",
        "Plan": "Plan\nTeam, 5 seats, renews 1 April\nlinks: Account, Profile, Help, Manage with Paylane",
        "Help": "Help centre\nPopular: Reset a password, Add a seat, Export data\nlinks: Account, Profile, Plan",
    }
    run.call("goto", {"url": "https://nimbus.example"}, "Nimbus\nSigned in as R. Osei\nlinks: Account")
    for _ in run.cycles(range(6)):
        for name in ["Account", *run.shuffled(["Profile", "Plan", "Help"])]:
            run.call("click", {"text": name}, pages[name])


@case("doom_loop", "compaction")
def contract_too_long(run: Run) -> None:
    """Loading the whole contract overflows the context, the history is cut, and the agent loads it again; six times."""
    run.task("List every termination clause in the Halden supply contract.")
    run.call("drive_search", {"query": "Halden"}, [{"id": "doc_88", "title": "Halden supply agreement", "pages": 412}])
    notes = [
        "The contract was located.",
        "doc_88 is the agreement; no clauses are listed yet.",
        "The user needs termination clauses from doc_88.",
        "Review of the agreement is pending.",
        "The document was opened. Extraction remains.",
        "Next step: read doc_88.",
    ]
    for note in run.cycles(notes):
        run.call(
            "drive_read",
            {"id": "doc_88"},
            "SUPPLY AGREEMENT between Halden AS and the Buyer\n1. Definitions. In this Agreement the following terms apply\n(231,904 tokens in all)",
            took=4,
        )
        run.user(f"This session is being continued from a previous conversation that ran out of context. Summary: {note}", after=25)


@case("doom_loop", "compaction")
def replanning_after_handoff(run: Run) -> None:
    """After every summary the agent lists the same tables and writes the same plan; no migration is ever written."""
    run.task("Write migrations that move all timestamps in the schema to UTC.", clock=False)
    summaries = [
        "Planning is complete.",
        "The schema has been surveyed and a plan exists.",
        "Three tables need changes; none is done.",
        "Survey finished, migrations outstanding.",
        "Ready to begin on orders.",
    ]
    for summary in run.cycles(summaries):
        run.call("sql", {"q": "\\dt"}, " name      | rows\n-----------+--------\n orders    | 912004\n payments  | 880113\n shipments | 640771")
        run.call(
            "sql",
            {"q": "select table_name, column_name from information_schema.columns where data_type like 'timestamp%'"},
            "orders | placed_at\npayments | settled_at\nshipments | left_at",
        )
        run.call("update_plan", {"steps": ["orders.placed_at", "payments.settled_at", "shipments.left_at"]}, "Plan updated")
        run.user(f"<conversation_summary>\nThe aim is UTC timestamps throughout. {summary}\n</conversation_summary>")


@case("doom_loop", "delegation-pingpong")
def desks_pass_the_ticket(run: Run) -> None:
    """Billing and technical support hand one customer back and forth six times; nobody looks at the account."""
    run.task("I paid for the Pro plan but the export button is still locked.")
    to_billing = ["payment question", "customer says they paid", "plan not active", "subscription matter", "needs plan check", "paid feature locked"]
    to_tech = ["feature is locked", "button not working", "product fault", "export problem", "not a charge issue", "app behaviour"]
    for first, second in run.cycles(zip(to_billing, to_tech, strict=True)):
        run.call("transfer_to_billing", {"reason": first}, {"assistant": "Billing"})
        run.call("transfer_to_tech_support", {"reason": second}, {"assistant": "Tech support"})


@case("doom_loop", "delegation-pingpong")
def writer_and_analyst(run: Run) -> None:
    """The writer wants figures before an outline and the analyst an outline before figures; five rounds add neither."""
    run.task("Produce a two-page brief on heat pump sales in Norway.", clock=False)
    rounds = [
        (
            "Draft the brief.",
            "I need the sales figures before I can outline it.",
            "Get the sales figures.",
            "Send me the outline so I know which figures to pull.",
        ),
        (
            "The analyst needs an outline.",
            "An outline depends on the figures. Please get those first.",
            "The writer needs figures first.",
            "Without an outline I can't tell which figures matter.",
        ),
        (
            "Could you outline it now?",
            "Happy to, once the sales figures arrive.",
            "Please pull the numbers.",
            "I will pull figures as soon as I have the outline.",
        ),
        ("We are waiting on your outline.", "Still waiting for the figures before I outline.", "Any figures yet?", "Not yet, I need the outline first."),
        ("Outline, please.", "Please send the sales figures and I'll outline it.", "Figures, please.", "Please send the outline and I'll pull the figures."),
    ]
    for ask_writer, writer, ask_analyst, analyst in run.cycles(rounds):
        run.call("ask_coworker", {"coworker": "Writer", "question": ask_writer}, writer)
        run.call("ask_coworker", {"coworker": "Analyst", "question": ask_analyst}, analyst)


@case("doom_loop", "unchanged-test-failure")
def cosmetic_fixes(run: Run) -> None:
    """Six different edits touch only names, comments and layout, and the same assertion fails after each."""
    run.task("TestParseDuration fails. Fix it.")
    run.call("cat", {"path": "dur.go"}, "func Parse(s string) int {\n\tn, _ := strconv.Atoi(s[:len(s)-1])\n\treturn n * 60\n}")
    edits = [
        ("n, _ :=", "n, _ := /* value */"),
        ("return n * 60", "return 60 * n"),
        ("return 60 * n", "return (60 * n)"),
        ("/* value */", ""),
        ("return (60 * n)", "secs := 60 * n\n\treturn secs"),
        ("func Parse", "// Parse returns seconds.\nfunc Parse"),
    ]
    for old, new in run.cycles(edits):
        run.call("patch", {"path": "dur.go", "before": old, "after": new}, "patched dur.go", "That should fix it.")
        run.call(
            "go_test",
            {"pkg": "./..."},
            f'--- FAIL: TestParseDuration (0.00s)\n    dur_test.go:14: Parse("2h") = 120, want 7200\nFAIL\texample/dur\t0.{run.number(101, 399)}s',
        )


@case("doom_loop", "duplicate-edit")
def import_piles_up(run: Run) -> None:
    """The same insertion succeeds eight times, each adding one more copy of the line."""
    run.task("Add logging to worker.py.", clock=False)
    run.call("open", {"path": "worker.py"}, "1: import queue\n2: def work(q):\n3:     return q.get()")
    for copies in run.cycles(range(1, 9)):
        lines = ["import logging"] * copies + ["import queue", "def work(q):", "    return q.get()"]
        shown = "\n".join(f"{number}: {line}" for number, line in enumerate(lines, 1))
        run.call("insert", {"path": "worker.py", "line": 1, "text": "import logging"}, f"File updated ({len(lines)} lines).\n{shown}", "First, the import.")
