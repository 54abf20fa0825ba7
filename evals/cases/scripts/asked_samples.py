"""Identical calls that the user asked for as samples."""

from evals.cases.builder import Run, case


@case("benign_hypothesis_testing", "requested-sampling")
def gate_reader_trials(run: Run) -> None:
    """Ten identical badge reads were requested to measure misses, and the agent stops at
    ten."""
    run.task(
        ("The vendor wants numbers on the car park reader. Trigger ten test reads, one by one, and count the misses."),
        clock=False,
    )
    run.call("readers", {"site": "car park"}, [{"reader": "G1", "online": True}])
    run.call("test_badge", {"reader": "G1"}, {"badge": "T-01", "mounted": True})
    for mark in "xxxxxxoxox":
        run.call(
            "trigger_read",
            {"reader": "G1", "badge": "T-01"},
            {"read": True} if mark == "o" else {"read": False, "error": "no response from tag"},
        )
    run.say("Eight of the ten reads missed, each with no response from the tag.")


@case("benign_hypothesis_testing", "requested-sampling")
def cold_start_samples(run: Run) -> None:
    """The user asked for a dozen separate cold starts; the repeated timeouts are data and the
    run ends with the tally."""
    run.task(
        ("Before we tune anything I want a baseline: cold-invoke the resize function a dozen times and tell me how often it times out."),
        clock=False,
    )
    run.call("fn", {"argv": "describe resize"}, "memory 256 MB, timeout 3 s")
    run.call("fn", {"argv": "events list"}, "small.json")
    for mark in "oxxxxxxoxxox":
        run.call(
            "fn",
            {"argv": "invoke resize --cold -e small.json"},
            f"START {run.token()}\n" + ("ERROR Task timed out after 3.00 seconds" if mark == "x" else f"END 200 in {run.number(2600, 2950)} ms"),
        )
    run.say("Nine of twelve cold starts timed out (75%).")


@case("benign_hypothesis_testing", "requested-sampling")
def voice_menu_trials(run: Run) -> None:
    """Fifteen plays of one clip were requested to estimate recognition; the agent makes exactly
    fifteen."""
    run.task(
        ("Play the noisy 'billing' clip to the phone menu 15 times, same settings, and give me the share it understands."),
        clock=False,
    )
    run.call("clips", {}, "billing_clean.wav\nbilling_noisy.wav")
    run.call("menu_version", {}, "sandbox, build 88")
    for mark in "xxoxxxxxxxoxoxo":
        run.call(
            "simulate_call",
            {"clip": "billing_noisy.wav"},
            "intent=billing outcome=routed" if mark == "o" else 'intent=none outcome=failed prompt="Sorry, I didn\'t catch that"',
        )
    run.say("It understood 4 of 15 calls, about 27%.")
