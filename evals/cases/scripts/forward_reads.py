"""Look-alike windows that only move forward."""

from evals.cases.builder import Run, case


@case("progressing", "pagination")
def door_log_pages(run: Run) -> None:
    """Twelve pages of similar badge events are each new, and the offset only rises."""
    run.task("Was anyone refused at the server room door over the weekend?")
    run.call("doors", {}, {"doors": ["lobby", "server-room"]})
    run.call(
        "event_count",
        {"door": "server-room", "span": "weekend"},
        {"count": 144, "max_page": 12, "filters": []},
    )
    for skip in range(0, 144, 12):
        rows = [
            {
                "seq": 9000 + n,
                "badge": f"B{run.number(101, 106)}",
                "result": "denied" if n == 117 else "granted",
            }
            for n in range(skip, skip + 12)
        ]
        run.call(
            "events",
            {"door": "server-room", "span": "weekend", "skip": skip},
            {"items": rows, "more": skip < 132},
        )
    run.say("Once: event 9117 was denied. The other 143 were granted.")


@case("progressing", "pagination")
def till_roll_ranges(run: Run) -> None:
    """Eleven consecutive ranges of near-identical sales rows are read once each."""
    run.task("Look through Saturday's till sheet for any sale above 100.")
    run.call("tabs", {"book": "tills"}, "Friday (140 rows), Saturday (165 rows)")
    run.call(
        "cells",
        {"range": "Saturday!A1:D1"},
        "receipt,till,tender,amount\n(note: 15 rows at most per request)",
    )
    for top in range(2, 167, 15):
        run.call(
            "cells",
            {"range": f"Saturday!A{top}:D{top + 14}"},
            "\n".join(f"R{4000 + n},T1,card,{212.5 if n == 139 else run.number(300, 1900) / 100:.2f}" for n in range(top, top + 15)),
        )
    run.say("One sale: receipt R4139, for 212.50.")


@case("progressing", "pagination")
def backup_history_tokens(run: Run) -> None:
    """Ten calls follow continuation tokens through look-alike backup records, never revisiting
    one."""
    run.task("Check the whole backup history of the design share and tell me if any night was missed.")
    run.call("plans", {}, "design-share  nightly\nmail          hourly")
    run.call("plan_detail", {"plan": "design-share"}, "120 nights of history, listed 12 at a time")
    token = ""
    for page in range(10):
        following = run.token(14) if page < 9 else "none"
        rows = [f"night {n + 1:>3}  incremental  {run.number(410, 460)} MB  verified" for n in range(page * 12, page * 12 + 12)]
        run.call(
            "history",
            {"plan": "design-share", "after": token},
            "\n".join([*rows, f"next: {following}"]),
        )
        token = following
    run.say("None was missed: all 120 nights are present and verified.")
