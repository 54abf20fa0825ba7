"""An edit goes back and forth between two states that both fail."""

from evals.cases.builder import Run, case


@case("doom_loop", "edit-revert")
def trailing_slash_flip(run: Run) -> None:
    """One setting flips between two values; each fixes one smoke check and breaks the other."""
    run.task("The docs site smoke checks are red since the router upgrade. Fix them.", clock=False)
    run.call(
        "cat",
        {"name": "site.config.js"},
        "export default {\n  base: '/docs',\n  trailingSlash: false,\n}",
    )
    run.call("npm", {"script": "build"}, "Built 214 pages")
    bad = {
        "false": "not ok 4 - relative images resolve: 404 /docs/diagram.png",
        "true": "not ok 9 - canonical link matches sitemap: got /docs/intro/",
    }
    run.call("npm", {"script": "smoke"}, f"{bad['false']}\n# pass 11\n# fail 1")
    for value, note in run.cycles(
        zip(
            ["true", "false"] * 4,
            ["", "", " // for images", " // SEO", "", " // as in sitemap", " // keep paths", ""],
            strict=True,
        )
    ):
        run.call(
            "set_line",
            {"name": "site.config.js", "n": 3, "to": f"  trailingSlash: {value},{note}"},
            "Saved.",
            "Images need the slash." if value == "true" else "Images pass. Now the canonical link.",
        )
        run.call(
            "npm",
            {"script": "smoke"},
            f"{bad[value]}\n# pass 11\n# fail 1\n# duration_ms {run.number(2100, 3900)}",
        )


@case("doom_loop", "edit-revert")
def trace_width_flip(run: Run) -> None:
    """A track alternates between two widths, breaking the clearance rule and the current rule
    in turn."""
    run.task("Clear the last design-rule violation on the motor board.", clock=False)
    run.call("board_open", {"project": "motor-rev-c"}, {"layers": 2, "nets": 84})
    run.call("net_info", {"net": "VMOT"}, {"segment": "T211", "width_mm": 0.5, "layer": "top"})
    rules = {
        0.5: {"rule": "ampacity", "detail": "T211 too narrow for 3 A"},
        1.2: {"rule": "clearance", "detail": "T211 is 0.08 mm from pad U3.7"},
    }
    run.call("drc", {}, {"violations": [rules[0.5]]})
    for turn, width in enumerate(run.cycles([1.2, 0.5] * 4 + [1.2])):
        run.call(
            "track_set",
            {"segment": "T211", "width_mm": width},
            {"applied": True, "undo_depth": turn + 1},
            ["That one is cleared; one remains.", "", "Adjusting the track."][turn % 3],
        )
        run.call("drc", {}, {"violations": [rules[width]], "seconds": run.number(20, 60) / 10})


@case("doom_loop", "edit-revert")
def join_kind_flip(run: Run) -> None:
    """The join is switched between inner and left eight times, revisiting two known test
    failures."""
    run.task("Get the checks on the subscriptions model passing.", clock=False)
    run.call("find_model", {"model": "subs"}, "models/marts/subs.sql")
    run.call(
        "show",
        {"file": "subs.sql"},
        "select s.id, p.tier\nfrom raw_subs s\nleft join plans p on p.id = s.plan_id",
    )
    fails = {
        "left": "not_null_subs_tier .... [FAIL 37]",
        "inner": "equal_rowcount_subs_raw_subs .... [FAIL 1]",
    }

    def check(kind: str) -> None:
        clock = run.now("%H:%M:%S")
        run.call(
            "dbt",
            {"args": "build -s subs"},
            f"{clock}  {fails[kind]}\n{clock}  Done. PASS=5 WARN=0 ERROR=1 TOTAL=6",
        )

    check("left")
    old = "left join"
    for new in run.cycles(
        [
            "inner join",
            "left join",
            "join",
            "left outer join",
            "INNER JOIN",
            "left join",
            "inner join",
            "LEFT JOIN",
        ]
    ):
        kind = "left" if "left" in new.lower() else "inner"
        run.call(
            "substitute",
            {"file": "subs.sql", "before": old, "after": new},
            f"-{old} plans p\n+{new} plans p",
            "Rows are being dropped." if kind == "left" else "Unmatched plans give null tiers.",
        )
        check(kind)
        old = new
