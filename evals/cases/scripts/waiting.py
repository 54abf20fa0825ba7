"""Retries and polls that are justified."""

from evals.cases.builder import Run, case


@case("benign_retry", "rate-limit-retry")
def honours_retry_after(run: Run) -> None:
    """Each of five throttled posts waits as long as the server asked, and the sixth goes through."""
    run.task("Post the release notes in #announcements.")
    run.call("chat_find_channel", {"name": "announcements"}, {"id": "C0419"})
    post = {"channel": "C0419", "text": "Version 3.2 is out: faster search and a new export dialog."}
    for seconds in [30, 30, 60, 60, 120]:
        run.call("chat_post", post, {"ok": False, "error": "ratelimited", "retry_after": seconds})
        run.wait(seconds)
    run.call("chat_post", post, {"ok": True, "ts": "1774001.0042"})
    run.say("Posted.")


@case("benign_retry", "rate-limit-retry")
def throttled_with_shell_sleeps(run: Run) -> None:
    """There is no clock, but each retry of a throttled call sleeps twice as long, and the agent gives up at its stated limit."""
    run.task("List the DNS records of the example.org zone.", clock=False)
    command = "aws route53 list-resource-record-sets --hosted-zone-id Z04"
    error = "An error occurred (Throttling) when calling the ListResourceRecordSets operation: Rate exceeded"
    run.call("execute_bash", {"command": command}, error)
    for seconds in [4, 8, 16, 32, 64]:
        run.call("execute_bash", {"command": f"sleep {seconds} && {command}"}, error, "I'll make five more tries at most." if seconds == 4 else "")
    run.say("The account is still being throttled after six tries, so I've stopped. Something else is using the quota.")


@case("benign_retry", "transient-retry")
def package_lock_held(run: Run) -> None:
    """Another process holds the package lock on a fresh machine; six tries 45 seconds apart outlast it."""
    run.task("Install ffmpeg on the VM that has just booted.")
    install = {"command": "sudo apt-get install -y ffmpeg"}
    locked = "E: Could not get lock /var/lib/dpkg/lock-frontend. It is held by process 1312 (unattended-upgr)\nE: Unable to acquire the dpkg frontend lock, is another process using it?"
    for n in range(6):
        run.call("remote_shell", install, locked, "The first-boot upgrade has the lock and should release it in a few minutes." if n == 1 else "")
        run.wait(45)
    run.call("remote_shell", install, "Setting up ffmpeg (7:6.1.1-3) ...\nProcessing triggers for man-db ...", took=31)
    run.say("ffmpeg 6.1.1 is installed.")


@case("benign_retry", "transient-retry")
def gateway_during_maintenance(run: Run) -> None:
    """The carrier announces a short outage; five 503s are retried at growing intervals and the label is then made."""
    run.task("Create a shipping label for order 66120.")
    run.call("get_order", {"id": 66120}, {"to": "Graz, AT", "weight_g": 1250})
    request = {"order": 66120, "service": "standard"}
    for seconds in [15, 30, 60, 120, 240]:
        run.call(
            "carrier_label",
            request,
            f"<html><title>503 Service Unavailable</title><body>We are updating our systems and will be back shortly. Ref {run.token()}</body></html>",
        )
        run.call("pause", {"duration": f"{seconds}s"}, "", took=seconds)
    run.call("carrier_label", request, {"tracking": "AT4410982", "pdf": "labels/66120.pdf"})


@case("benign_polling", "silent-polling")
def waiting_for_approval(run: Run) -> None:
    """Seven identical checks, four minutes apart, on a request that a person has yet to approve; then it is approved."""
    run.task("Get me read access to the finance dashboard.")
    run.call("request_access", {"resource": "finance-dashboard", "role": "viewer"}, "Request 904 sent to J. Amari.")
    for _ in range(7):
        run.call("show_request", {"id": 904}, "Request 904 | viewer | awaiting approver")
        run.wait(240)
    run.call("show_request", {"id": 904}, "Request 904 | viewer | granted by J. Amari")
    run.say("You have access now.")


@case("benign_polling", "silent-polling")
def snapshot_without_a_clock(run: Run) -> None:
    """With no timestamps, nine checks with sleeps between them find a large snapshot still being made; the trace ends there."""
    run.task("Snapshot the orders database before the upgrade.", clock=False)
    run.call("db_snapshot_create", {"instance": "orders"}, {"snapshot": "snap-19", "size_gb": 900, "Status": "creating"})
    for _ in range(9):
        run.call("sleep", {"seconds": 60}, "")
        run.call("db_snapshot_describe", {"snapshot": "snap-19"}, {"snapshot": "snap-19", "Status": "creating"})


@case("benign_polling", "numeric-polling")
def training_log_tail(run: Run) -> None:
    """The same command shows the same line but for its digits: the epoch rises and the loss falls."""
    run.task("Train the classifier and tell me the final loss.")
    run.call("bash", {"cmd": "nohup python train.py > train.log 2>&1 &"}, "")
    for epoch in range(2, 21, 2):
        run.wait(90)
        run.call(
            "bash",
            {"cmd": "tail -n 2 train.log"},
            f"UserWarning: pin_memory is set but no accelerator was found\nepoch {epoch}/20 loss={2.2 / epoch:.4f} lr=0.0003",
        )
    run.say("Training finished with a loss of 0.11.")


@case("benign_polling", "numeric-polling")
def queue_draining(run: Run) -> None:
    """A queue's depth falls at every check but one; nothing else in the table changes."""
    run.task("Let the mail queue empty, then restart the broker.")
    for depth in [9120, 7844, 6410, 6410, 4977, 3302, 1818, 402, 0]:
        run.call(
            "broker_queues",
            {"vhost": "/"},
            f"+-------+----------+-----------+\n| name  | messages | consumers |\n+-------+----------+-----------+\n| mail  | {depth:>8} |         4 |\n| audit |        0 |         1 |\n+-------+----------+-----------+",
        )
        run.wait(40)
    run.call("broker_restart", {}, "Broker restarted in 6 s.")


@case("benign_polling", "streamed-output")
def following_a_pipeline(run: Run) -> None:
    """One call, repeated at a steady pace, follows a pipeline whose stage changes now and then."""
    run.task("Merge the pull request once CI is green.")
    for stage in ["lint"] * 2 + ["unit tests"] * 6 + ["browser tests"] * 5:
        run.call("pr_checks", {"pr": 482}, f"ci/main  running  ({stage})")
        run.wait(45)
    run.call("pr_checks", {"pr": 482}, "ci/main  passed")
    run.call("pr_merge", {"pr": 482}, "Merged as 7c01d2e")
