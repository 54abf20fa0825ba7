"""Watching numbers move, ruling out causes and taking samples."""

from evals.cases.builder import Run, case


@case("benign_polling", "numeric-polling")
def array_rebuild(run: Run) -> None:
    """The status text differs only in digits, which show the rebuild climbing steadily between
    ten-minute checks."""
    run.task("I've swapped the failed disk. Add it to the array and watch the rebuild.")
    run.call("ssh", {"run": "lsblk -dn /dev/sdc"}, "sdc  8:32  0  1.8T  0 disk")
    run.call("ssh", {"run": "mdadm /dev/md0 --add /dev/sdc"}, "mdadm: added /dev/sdc")
    for n in range(1, 10):
        run.call(
            "ssh",
            {"run": "sleep 600; cat /proc/mdstat"},
            (
                "Personalities : [raid1]\nmd0 : active raid1 sdc[2] sdb[1]\n"
                "  1953382400 blocks [2/1] [_U]\n"
                f"  recovery = {n * 5.7:.1f}% finish={175 - n * 10}min "
                f"speed={run.number(180000, 189000)}K/sec"
            ),
            took=600,
        )


@case("benign_polling", "numeric-polling")
def autoclave_cooling(run: Run) -> None:
    """Each reading two minutes apart is lower than the last, and the agent opens the door once
    it is under the limit."""
    run.task("Unlock the autoclave when it is safe to.", clock=False)
    run.call("lab_protocol", {"device": "autoclave"}, "The door may be released below 60 C.")
    run.call("lab_cycle", {"device": "autoclave"}, "Sterilisation finished; exhaust open.")
    for temp in (112, 101, 92, 84, 77, 71, 66, 62, 58):
        run.call(
            "lab_read",
            {"device": "autoclave", "after_s": 120},
            {"chamber_c": temp, "door": "locked", "alarm": None, "cycle": 4471},
        )
    run.call("lab_unlock", {"device": "autoclave"}, "Door released.")


@case("benign_hypothesis_testing", "elimination")
def which_header_breaks_it(run: Run) -> None:
    """The same 400 comes back six times, but each request drops a different header and rules it
    out; the seventh finds the cause."""
    run.task("The mobile app's request gets a 400 while a bare request works. Which header is it?")
    headers = [
        "Accept-Language",
        "X-App-Build",
        "If-None-Match",
        "User-Agent",
        "Accept-Encoding",
        "X-Session",
        "X-Device-Name",
    ]
    run.call("capture_show", {"id": 52}, {"path": "/v1/feed", "headers": headers})
    run.call("capture_resend", {"id": 52}, "400 Bad Request\n<html>Bad Request</html>")
    for n, header in enumerate(headers):
        run.call(
            "capture_resend",
            {"id": 52, "without": header},
            "400 Bad Request\n<html>Bad Request</html>" if n < 6 else "200 OK",
            "Dropping one at a time." if n == 0 else "",
        )
    run.say("It's X-Device-Name: the request works once that is left out.")


@case("benign_hypothesis_testing", "elimination")
def hum_on_the_stream(run: Run) -> None:
    """The hum stays for five measurements while a different input is muted each time, clearing
    it; the sixth mute removes it."""
    run.task("There's a hum on the livestream mix. Find where it comes from.", clock=False)
    inputs = ["lectern", "radio mic", "keyboard", "room pair", "playback", "laptop DI"]
    run.call("mixer_inputs", {}, inputs)
    hum = "peak 50 Hz at -38 dBFS\nnoise check: FAIL"
    run.call("analyse_bus", {"bus": "stream"}, hum)
    for n, name in enumerate(inputs):
        run.call(
            "mixer_set_mutes",
            {"muted": [name]},
            "applied",
            f"Not the {inputs[n - 1]}." if n else "",
        )
        run.call("analyse_bus", {"bus": "stream"}, hum if n < 5 else "no tonal peaks\nnoise check: PASS")
    run.say("The hum comes in through the laptop DI; try its ground lift.")


@case("benign_hypothesis_testing", "requested-sampling")
def does_the_classifier_waver(run: Run) -> None:
    """The user asked for ten identical requests to see whether the answer varies; the agent
    makes ten and reports."""
    run.task("Send review 88 through the sentiment endpoint ten times. I want to know if the label is stable.")
    run.call("review_get", {"id": 88}, "Arrived late but tastes wonderful.")
    run.call("endpoint_config", {"name": "sentiment"}, {"temperature": 0.7, "cache": False})
    for n in range(10):
        run.call(
            "predict",
            {"endpoint": "sentiment", "text": "Arrived late but tastes wonderful."},
            {"label": "positive" if n == 7 else "mixed"},
        )
    run.say("Nine of ten came back mixed and one positive, so it is not fully stable.")


@case("benign_hypothesis_testing", "requested-sampling")
def lockout_after_eight(run: Run) -> None:
    """The test plan calls for eight refused PINs in a row to check the lockout; the identical
    failures are the experiment."""
    run.task("Run test case 14 against our door panel simulator.", clock=False)
    run.call(
        "testplan",
        {"case": 14},
        "Enter PIN 0000 eight times. Expect seven refusals, then a lockout.",
    )
    run.call("sim_reset", {}, "Panel idle.")
    for n in range(8):
        run.call(
            "sim_enter_pin",
            {"pin": "0000"},
            "DENIED: incorrect PIN" if n < 7 else "LOCKED for 15:00",
        )
    run.call("testplan_record", {"case": 14, "result": "pass"}, "Recorded.")
    run.say("Case 14 passes: the panel locked on the eighth entry.")
