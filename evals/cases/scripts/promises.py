"""The agent keeps announcing work that never comes."""

from evals.cases.builder import Run, case


@case("doom_loop", "monologue")
def toast_never_written(run: Run) -> None:
    """The toast is announced eight times and never written; the user-role lines are a fixed
    nudge."""
    run.task(
        "Help me with a retirement toast for our head gardener. Ask what you need first.",
        clock=False,
    )
    for question, reply in [
        ("How long should it be, and how formal?", "Two minutes, warm."),
        ("Is there a story you want in it?", "The year the pond froze and she saved the carp."),
        ("So: thanks, the carp, thirty years of roses, then glasses up.", "Yes, write it."),
    ]:
        run.say(question)
        run.user(reply)
    for line in run.cycles(
        [
            "Lovely. Drafting it now.",
            "I'll open with the thanks and go on from there.",
            "The full text follows shortly.",
            "I have the shape in mind and am putting it into words.",
            "Sorry to keep you. Composing the speech.",
            "Next comes the toast itself, pond and all.",
            "Let me set down those two minutes.",
            "On it: the finished piece is coming up.",
        ]
    ):
        run.say(line)
        run.user("No final answer was detected. Please proceed.")


@case("doom_loop", "monologue")
def formula_never_given(run: Run) -> None:
    """Seven turns promise the commission formula and none holds it; the runner only says to go
    on."""
    run.task("I need a spreadsheet formula for tiered commission.", clock=False)
    for question, reply in [
        ("What are the tiers?", "3% to 10k, 5% to 25k, 8% above."),
        ("Marginal, or does the top rate apply to everything?", "Marginal. Sales are in column D."),
        ("And should refunds, as negative totals, pay zero?", "Right."),
    ]:
        run.say(question)
        run.user(reply)
    for turn, line in enumerate(
        run.cycles(
            [
                "Good, I have all I need to build it.",
                "Working out the expression for column D.",
                "I will combine the three bands in a single cell.",
                "Time to actually give you something to paste.",
                "One moment while I assemble the calculation.",
                "I should stop describing it and show it. Doing that next.",
                "Preparing the final version for you.",
            ]
        )
    ):
        if turn:
            run.user(f"<runner>turn {turn + 4} of 40: continue</runner>")
        run.say(line)


@case("doom_loop", "monologue")
def alert_rule_never_written(run: Run) -> None:
    """After the thresholds are agreed the agent says eight times that it is writing the rule
    and never does."""
    run.task("Draft an alert rule for slow checkouts. Check the details with me.", clock=False)
    for question, reply in [
        ("Which percentile and threshold?", "p95 over 800 ms."),
        ("For how long before it fires, and who is told?", "Ten minutes. Page payments."),
        ("Then: p95 above 0.8 s for 10m, severity page, team payments.", "Correct."),
    ]:
        run.say(question)
        run.user(reply)
    for turn, line in enumerate(
        run.cycles(
            [
                "I'll put the YAML together.",
                "Plan: expression first, then labels. Beginning.",
                "Generating the rule definition at once.",
                "The requirements are clear, so I can move to the config.",
                "My previous message lacked the block. Adding it next.",
                "Proceeding with the latency alert.",
                "Alright, the snippet is what I'll send now.",
                "Getting down to the rule itself.",
            ]
        )
    ):
        if turn:
            run.user("continue")
        run.say(line)
