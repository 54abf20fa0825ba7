"""The same calls recur, each time for a trigger of their own."""

from evals.cases.builder import Run, case


@case("progressing", "separate-episodes")
def hourly_mailroom_sweep(run: Run) -> None:
    """Each hourly trigger gets one look at the inbox and the scanner tray, and is completed."""
    run.task("Each hour, file any new supplier invoices from the inbox or the scanner.")
    run.call("mailboxes", {}, "invoices, general")
    run.call("cron_add", {"spec": "0 * * * *", "name": "invoice-sweep"}, "added")
    run.say("The hourly sweep is on.")
    for _ in range(7):
        run.user("[cron invoice-sweep] File any new invoices.", 3585)
        run.call("unread", {"box": "invoices"}, "No unread messages.")
        run.call("scanner_tray", {}, "Tray is empty.")
        run.say("Nothing to file this hour.")


@case("progressing", "separate-episodes")
def daily_certificate_look(run: Run) -> None:
    """Seven daily wake-ups each run the same two checks once and finish."""
    run.task("Every day, look for expiring certificates and failed renewals. Open a ticket only if there are any.")
    run.call("estates", {}, {"estates": ["public"]})
    run.call("routine_save", {"repeat": "daily", "label": "certificates"}, {"routine": 12})
    run.say("Saved as a daily routine.")
    for _ in range(7):
        run.wait(86385)
        run.user(f"Routine 12 is due ({run.now('%A %d %B')}): certificates")
        run.call("expiring", {"estate": "public", "within_days": 14}, {"certificates": []})
        run.call("renewal_failures", {"estate": "public"}, {"failures": 0})
        run.say("No ticket needed today.")


@case("progressing", "separate-episodes")
def heartbeat_waitlist(run: Run) -> None:
    """Eight heartbeats twenty minutes apart each get one pass over cancellations and the
    waiting list."""
    run.task("On each heartbeat, offer any cancelled clinic slot to the next person waiting.")
    run.call("clinic", {}, "Physiotherapy, 3 rooms")
    run.call("heartbeat_config", {"minutes": 20}, "interval set")
    run.say("I'll look on every heartbeat.")
    for _ in range(8):
        run.user('{"event": "heartbeat", "job": "fill-cancellations"}', 1190)
        run.together(
            [
                ("cancellations", {"since": "last run"}, "slot | room\n(0 rows)"),
                ("waitlist_size", {}, "5 waiting"),
            ]
        )
        run.say("HEARTBEAT_OK")
