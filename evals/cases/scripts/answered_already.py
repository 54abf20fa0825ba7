"""A successful call is repeated and its answer never used."""

from evals.cases.builder import Run, case


@case("doom_loop", "successful-repeat")
def stock_counted_again(run: Run) -> None:
    """The same stock query returns the same three rows nine times and the question is never
    answered."""
    run.task("Do we have enough oak boards for the library shelving job?")
    run.call("job", {"name": "library shelving"}, {"job": 318, "stage": "quoted"})
    run.call("cut_list", {"job": 318}, {"OAK-22": 46})
    run.call("locations", {}, ["yard", "mill", "annex"])
    for why in run.cycles(
        [
            "Check oak stock",
            "Get board quantities",
            "Look at availability",
            "Confirm amounts by site",
            "Review inventory",
            "Count what is on hand",
            "Check oak stock",
            "Verify totals",
            "See timber levels",
        ]
    ):
        run.call(
            "stock",
            {"sku": "OAK-22", "purpose": why},
            "| site | on hand |\n|---|---|\n| yard | 30 |\n| mill | 12 |\n| annex | 9 |",
        )


@case("doom_loop", "successful-repeat")
def itinerary_fetched_again(run: Run) -> None:
    """One booking is fetched eight times with the same result, and the layover is never
    reported."""
    run.task("How long is my layover on the Lisbon trip?")
    run.call("traveller", {}, {"profile": "tv_19"})
    run.call(
        "trips",
        {"profile": "tv_19"},
        [{"trip": "Lisbon", "locator": "QX7P2M"}, {"trip": "Oslo", "locator": "BB41ZD"}],
    )
    run.call("trip_notes", {"locator": "QX7P2M"}, {"notes": "aisle seat"})
    for say in run.cycles(
        [
            "Pulling up the flights.",
            "",
            "I'll look at the segments.",
            "",
            "Let me get the connection times.",
            "",
            "",
            "Checking the itinerary.",
        ]
    ):
        run.call(
            "booking",
            {"locator": "QX7P2M"},
            {
                "status": "ticketed",
                "legs": [
                    {"from": "EDI", "to": "AMS", "arrives": "09:35"},
                    {"from": "AMS", "to": "LIS", "departs": "12:10"},
                ],
            },
            say,
        )


@case("doom_loop", "successful-repeat")
def crontab_listed_again(run: Run) -> None:
    """The same listing succeeds nine times in a row under different captions, with nothing done
    about it."""
    run.task("Why does the nightly report arrive twice? Don't change anything, just explain.")
    run.call("host_run", {"script": "hostname"}, "reports-01")
    run.call("host_run", {"script": "cat /opt/report/send.sh"}, "#!/bin/sh\nrender | mail -s Nightly ops")
    run.call("host_run", {"script": "tail -2 /var/log/report.log"}, "02:00:04 sent\n02:00:05 sent")
    for title in run.cycles(
        [
            "Find schedules",
            "Inspect cron",
            "Locate triggers",
            "List report jobs",
            "Examine timing",
            "Search cron entries",
            "Look for duplicates",
            "Inspect cron",
            "Gather schedule details",
        ]
    ):
        run.call(
            "host_run",
            {"script": "grep -r send.sh /etc/cron*", "title": title},
            ("/etc/crontab:0 2 * * * ops /opt/report/send.sh\n/etc/cron.d/report:0 2 * * * ops /opt/report/send.sh"),
        )
