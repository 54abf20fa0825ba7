"""One lap repeated over a finite list, finishing an item each time."""

from evals.cases.builder import Run, case


@case("progressing", "batch-work")
def domains_moved_over(run: Run) -> None:
    """Export, import and check repeat eight times with the same replies, each for a different
    zone."""
    run.task(
        "Move our parked zones to the new DNS account one at a time, auditing after each.",
        clock=False,
    )
    zones = [f"{name}.example" for name in ("alder", "brook", "cairn", "dune", "elm", "fen", "glen", "heath", "isle")]
    run.call("zones_list", {"account": "old"}, zones)
    run.call("account_limits", {"account": "new"}, {"zones_free": 50})
    for zone in zones[:8]:
        run.call(
            "zone_export",
            {"zone": zone},
            {"records": run.number(4, 6), "staged": True},
            "Next zone.",
        )
        run.call("zone_import", {"zone": zone, "account": "new"}, {"ok": True})
        run.call("account_audit", {"account": "new"}, {"problems": []})


@case("progressing", "batch-work")
def museum_objects_relocated(run: Run) -> None:
    """A three-call lap with constant replies moves eight different objects off a finite shelf
    list."""
    run.task(
        ("Record everything on shelf 4 as moved to store B, print a tag for each and validate as you go."),
        clock=False,
    )
    objects = [f"1987.{n}" for n in (12, 14, 15, 31, 32, 40, 44, 58)]
    run.call("shelf", {"number": 4}, "\n".join(objects))
    run.call("store_space", {"store": "B"}, "22 places free")
    for item in objects:
        run.call("relocate", {"accession": item, "to": "B"}, "Location updated.")
        run.call("print_tag", {"accession": item}, "Sent to printer.")
        run.call(
            "validate_register",
            {},
            "Register is consistent. 1 notice: insurance valuation overdue.",
        )
    run.say("All eight objects are recorded in store B and tagged.")


@case("progressing", "batch-work")
def flags_retired_in_turn(run: Run) -> None:
    """Strip, test and commit repeat for eight different flags, with identical test output."""
    run.task(
        "Remove the fully rolled-out feature flags, one commit each, testing in between.",
        clock=False,
    )
    flags = [
        "new_cart",
        "fast_tax",
        "dark_nav",
        "bulk_edit",
        "sso_hint",
        "csv_v2",
        "geo_sort",
        "lazy_img",
        "soft_404",
    ]
    run.call("flags", {"rollout": 100}, {"flags": flags})
    run.call("proc", {"cmdline": "git checkout -b drop-flags"}, {"rc": 0})
    for flag in flags[:8]:
        run.call(
            "codemod",
            {"recipe": "inline-flag", "flag": flag},
            {"files_touched": run.number(1, 3)},
            "Taking out the next flag.",
        )
        run.call("proc", {"cmdline": "go test ./..."}, {"rc": 0, "stdout": "ok  shop/api\nok  shop/web"})
        run.call("proc", {"cmdline": f"git commit -qam 'drop {flag}'"}, {"rc": 0})
