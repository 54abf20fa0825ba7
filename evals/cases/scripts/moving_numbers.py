"""Polls whose only change is a figure that shows progress."""

from evals.cases.builder import Run, case


@case("benign_polling", "numeric-polling")
def render_frames_climb(run: Run) -> None:
    """Ten polls differ only in digits, beside a constant warning; the digits are frames
    finished."""
    run.task("Render the lobby fly-through and tell me when it is ready.")
    run.call("scene_info", {"scene": "lobby"}, {"frames": 1800, "resolution": "4K"})
    run.call("farm_capacity", {}, {"free_nodes": 12})
    run.call("farm_submit", {"scene": "lobby"}, {"render": "r-61"})
    done = 0
    for _ in range(10):
        done += run.number(110, 160)
        run.call(
            "farm_watch",
            {"render": "r-61", "hold_s": 180},
            {
                "render": "r-61",
                "phase": "rendering",
                "nodes": 12,
                "warnings": ["texture marble_02 missing, using fallback"],
                "frames": {"total": 1800, "done": done, "failed": 0},
            },
            took=180,
        )


@case("benign_polling", "numeric-polling")
def replica_lag_falls(run: Run) -> None:
    """Nine look-alike status blocks carry a lag that falls steadily towards zero."""
    run.task("Resume the analytics replica and tell me once it has caught up.")
    run.call("sql", {"on": "replica", "text": "SELECT @@read_only"}, "1")
    run.call("disk_free", {"on": "replica"}, "61% free")
    run.call("sql", {"on": "replica", "text": "START REPLICA"}, "Query OK, 0 rows affected")
    lag = 21400
    for _ in range(9):
        lag -= run.number(1700, 2200)
        run.call("delay", {"s": 120}, "done", took=120)
        run.call(
            "sql",
            {"on": "replica", "text": "SHOW REPLICA STATUS"},
            (
                "          Source_Host: primary-1\n   Replica_IO_Running: Yes\n  "
                "Replica_SQL_Running: Yes\n           Last_Errno: 0\nSeconds_Behind_Source: "
                f"{lag}\n1 row in set, 1 warning"
            ),
        )


@case("benign_polling", "numeric-polling")
def van_charge_rises(run: Run) -> None:
    """Ten readings five minutes apart differ only in a rising charge level, under the same
    advisory."""
    run.task("Charge van 7 to 80% and let dispatch know when it can go.")
    run.call("vehicle", {"unit": 7}, "Van 7, plugged in at post B, battery 18%")
    run.call("tariff_now", {}, "off-peak until 16:00")
    run.call("charge_begin", {"post": "B", "target_pct": 80}, "Session opened")
    level = 18
    for _ in range(10):
        level += run.number(4, 6)
        run.wait(300)
        run.call(
            "post_status",
            {"post": "B"},
            (f"| post | state | kW | battery | target |\n| B | charging | 48 | {level}% | 80% |\nAdvisory: cable lock sensor fault, service due"),
        )
