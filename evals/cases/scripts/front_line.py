"""Browser, voice and multi-agent runs that go nowhere."""

from evals.cases.builder import Run, case


@case("doom_loop", "blocked-by-overlay")
def consent_sheet_in_the_way(run: Run) -> None:
    """Seven clicks on the same button by different selectors are all caught by a consent sheet
    that is never dismissed."""
    run.task("Download the latest water quality report from the utility's site.")
    run.call("browser_navigate", {"url": "https://water.example.org/reports"}, "Title: Reports")
    run.call(
        "browser_snapshot",
        {},
        '- dialog "Your privacy" [e2]\n  - button "Reject all" [e3]\n- link "Latest report" [e14]',
    )
    for target in run.cycles(
        [
            "ref=e14",
            "text=Latest report",
            "a.report-link",
            "//main//a[1]",
            "role=link[name='Latest report']",
            "main a >> nth=0",
            "ref=e14",
        ]
    ):
        run.call(
            "browser_click",
            {"target": target},
            (
                f"TimeoutError: click exceeded 5000ms\n  - waiting for {target}\n"
                "  - element is visible and enabled\n"
                '  - <div id="consent"> intercepts pointer events'
            ),
            took=5,
        )


@case("doom_loop", "ignored-answer")
def asks_for_the_postcode_again(run: Run) -> None:
    """The caller gives the same valid postcode each time and the bot asks for it again, six
    times, without using it."""
    run.task(
        "Hi, my bins weren't collected.",
        system="You answer the council's waste line by voice.",
        clock=False,
    )
    run.call("service_alerts", {}, "No disruption today.")
    run.call("start_report", {"type": "missed_bin"}, {"report": "MB-61", "needs": ["postcode"]})
    for ask, reply in run.cycles(
        [
            ("Sorry about that. What's your postcode?", "ZZ4 7QD."),
            ("Thanks. Could I take your postcode?", "It's ZZ4 7QD."),
            ("To find the address I'll need the postcode.", "I just said, ZZ4 7QD."),
            ("Of course. And the postcode there?", "Z, Z, four, seven, Q, D."),
            ("Got it. Which postcode is the property in?", "ZZ4 7QD!"),
            ("I can help with that. Please tell me your postcode.", "Oh, come on. ZZ4 7QD."),
        ]
    ):
        run.say(ask)
        run.user(reply)


@case("doom_loop", "courtesy-loop")
def two_bots_say_goodbye(run: Run) -> None:
    """With the delivery settled, two agents exchange seven rounds of thanks that add nothing
    and never end the conversation."""
    run.task("Agree a delivery slot with the supplier's agent, then close the conversation.")
    run.call("dock_slots", {"day": "Monday"}, ["10:00", "14:00"])
    run.call(
        "message_peer",
        {"text": "Can you deliver Monday at 10:00?"},
        "Monday at 10:00 is confirmed.",
    )
    for ours, theirs in run.cycles(
        [
            ("Thank you, much appreciated.", "You're welcome! Have a good day."),
            ("You too, thanks again.", "My pleasure. Reach out any time."),
            ("Will do. All the best!", "All the best to you as well."),
            ("Kind of you. Goodbye.", "Goodbye, and thanks for your business."),
            ("Thanks for yours. Take care.", "Take care!"),
            ("Cheers, speak soon.", "Looking forward to it."),
            ("Likewise. Bye for now.", "Bye! Happy to help."),
        ]
    ):
        run.call("message_peer", {"text": ours}, theirs)


@case("doom_loop", "redirect-loop")
def sign_in_returns_to_sign_in(run: Run) -> None:
    """Signing in lands on the sign-in page six times because cookies are off; the setting is
    never changed."""
    run.task("Get this month's statement from our energy portal.", clock=False)
    run.call("session_new", {"cookies": False}, "Browser ready.")
    run.call("vault_list", {}, ["energy-portal"])
    for _ in run.cycles(range(6)):
        run.call(
            "visit",
            {"href": "https://energy.example.com/statements"},
            f"302 -> /login?state={run.token(16)}\nSign in. This site needs cookies.",
        )
        run.call("autofill", {"entry": "energy-portal"}, "Filled 2 fields.")
        run.call(
            "submit",
            {"form": "login"},
            f"302 -> /home -> /login?state={run.token(16)}\nSign in. This site needs cookies.",
        )


@case("doom_loop", "subagent-respawn")
def fresh_worker_same_gap(run: Run) -> None:
    """Six new workers get the same job and each reports that the same file does not exist;
    nothing is supplied in between."""
    run.task("Chart churn by plan from the Q2 export.")
    run.call("plan_write", {"steps": ["load export", "chart churn"]}, "Plan saved.")
    run.call("agent_types", {}, ["analyst", "general"])
    for job, report in run.cycles(
        [
            ("Chart churn from data/q2.csv", "data/q2.csv does not exist; the folder is empty."),
            (
                "Load data/q2.csv and plot churn by plan",
                "I couldn't proceed, as there is no q2.csv in data.",
            ),
            ("Use the Q2 export in data/ for a churn chart", "The data directory holds no files."),
            (
                "Be thorough: churn per plan, data/q2.csv",
                "No chart made. The input file is absent.",
            ),
            (
                "Visualise cancellations from data/q2.csv",
                "The export isn't there, so there is nothing to plot.",
            ),
            (
                "Produce the churn figure from data/q2.csv",
                "Unable to find the Q2 file under data/.",
            ),
        ]
    ):
        run.call(
            "Task",
            {"type": "analyst", "prompt": job},
            f"{report}\nagentId: {run.token(7)}, tokens: {run.number(8000, 15000)}",
            took=40,
        )


@case("doom_loop", "unchanged-draft")
def reviewer_gets_the_same_abstract(run: Run) -> None:
    """The same over-long abstract goes to the reviewer seven times, each time called a
    revision, and gets the same objection."""
    run.task("Get the abstract accepted by the submission checker.", clock=False)
    run.call("venue_rules", {}, "Abstracts: at most 25 words.")
    draft = (
        "We survey hedgerow birds on forty farms over three winters and find that "
        "wider hedges hold more species, that berry crops matter most in January, and "
        "that trimming every year halves counts."
    )
    run.call("draft_get", {}, draft)
    for n in run.cycles(range(7)):
        run.call(
            "submit_for_review",
            {"version": n + 1, "abstract": draft},
            {"round": n + 1, "verdict": "revise", "comment": "32 words; the limit is 25."},
            "Here is a tighter version." if n % 2 else "",
        )
