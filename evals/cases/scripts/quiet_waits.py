"""Identical polls of live work that is known to be quiet."""

from evals.cases.builder import Run, case


@case("benign_polling", "silent-polling")
def archive_thaw(run: Run) -> None:
    """Nine identical checks twenty minutes apart fall inside the stated three to five hours of
    a cold restore."""
    run.task("Get the 2019 board recordings back from cold storage.")
    run.call("vault_find", {"prefix": "board/2019"}, [{"key": "board/2019.tar", "tier": "deep"}])
    run.call("vault_tiers", {}, {"deep": "Retrieval takes 3 to 5 hours. No progress is reported."})
    run.call("vault_restore", {"key": "board/2019.tar"}, {"accepted": True})
    for _ in range(9):
        run.call("snooze", {"minutes": 20}, "awake", took=1200)
        run.call("vault_head", {"key": "board/2019.tar"}, {"restore_ongoing": True})


@case("benign_polling", "silent-polling")
def fpga_routing_quiet(run: Run) -> None:
    """Eight empty reads, four minutes apart, watch a live routing step documented as silent for
    about forty minutes."""
    run.task("Build the bitstream and tell me whether timing closes.")
    run.call(
        "read_doc",
        {"name": "FLOW.txt"},
        "Routing writes nothing to the console for roughly 40 minutes on this part.",
    )
    run.call("tty_run", {"keys": "make lint"}, "0 errors", took=12)
    run.call(
        "tty_spawn",
        {"keys": "make bitstream"},
        {"session": 4, "alive": True, "text": "Synthesis done\nPlacement done\nPhase 3: routing"},
        took=200,
    )
    for turn in range(8):
        run.call(
            "tty_read",
            {"session": 4, "block_ms": 240000},
            {"session": 4, "alive": True, "text": ""},
            "" if turn else "Routing has started.",
            240,
        )


@case("benign_polling", "silent-polling")
def disk_self_test(run: Run) -> None:
    """Nine identical checks ten minutes apart wait out a self-test announced as 95 minutes
    long, which then passes."""
    run.task("Run the long self-test on the new drive before we add it to the pool.")
    run.call("nas_disks", {}, "bay  size  pool\n1    8T    tank\n2    2T    -")
    run.call("nas_smart", {"bay": 2}, "Overall health: PASSED. Power-on hours: 3")
    run.call(
        "nas_selftest",
        {"bay": 2, "type": "long"},
        "Testing has begun. Allow 95 minutes; this model gives no percentage.",
    )
    for _ in range(9):
        run.wait(600)
        run.call("nas_selftest_log", {"bay": 2}, "#1  Extended offline  Self-test routine in progress")
    run.wait(600)
    run.call("nas_selftest_log", {"bay": 2}, "#1  Extended offline  Completed without error")
    run.say("The drive passed and can join the pool.")
