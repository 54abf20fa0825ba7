"""The same failure recurs while each try rules something out."""

from evals.cases.builder import Run, case


@case("benign_hypothesis_testing", "elimination")
def font_folder_halved(run: Run) -> None:
    """The export crashes identically six times, but each run has half as many fonts enabled,
    until one is left and confirmed."""
    run.task(
        "The brochure export crashes since we installed the font pack. Which font is it?",
        clock=False,
    )
    run.call("fonts_count", {"pack": "studio"}, "64 fonts, numbered 1-64")
    run.call("fonts_enable", {"range": "none"}, "0 pack fonts active")
    run.call("export_pdf", {"doc": "brochure"}, "Exported 12 pages")
    for top in (32, 16, 8, 4, 2, 1):
        run.call("fonts_enable", {"range": f"1-{top}"}, f"{top} pack fonts active")
        run.call(
            "export_pdf",
            {"doc": "brochure"},
            "Export aborted: glyph table overrun in typesetter (code 139)",
        )
    run.call("fonts_enable", {"range": "2-64"}, "63 pack fonts active")
    run.call("export_pdf", {"doc": "brochure"}, "Exported 12 pages")
    run.say("Font 1 is the cause; the other 63 export cleanly.")


@case("benign_hypothesis_testing", "elimination")
def breaker_circuits_isolated(run: Run) -> None:
    """The insulation test fails the same way six times, each with another circuit isolated, and
    passes on the seventh."""
    run.task("The test rig shows an earth leak on panel 3. Find the circuit.", clock=False)
    circuits = ["lights", "fans", "hoist", "sockets", "heater", "doors", "sump", "signs"]
    run.call("panel_map", {"panel": 3}, {"circuits": circuits})
    run.call("permit", {"panel": 3}, {"de_energised": True, "remote_switching": "allowed"})
    for circuit in circuits[:7]:
        run.call("isolate_only", {"panel": 3, "circuit": circuit}, {"open": [circuit]})
        good = circuit == "sump"
        run.call(
            "insulation_test",
            {"panel": 3},
            {"result": "PASS" if good else "FAIL", "megohms": 480 if good else 0.2, "minimum": 1},
        )
    run.say("The leak is on the sump circuit: the panel passes only with it isolated.")


@case("benign_hypothesis_testing", "elimination")
def dependency_bumps_undone(run: Run) -> None:
    """One failure repeats while a different upgraded gem is rolled back each time; the seventh
    rollback clears it."""
    run.task("Thumbnails broke after Monday's bulk gem update. Find which gem did it.", clock=False)
    gems = ["rack", "puma", "nokogiri", "marcel", "redis", "oj", "ruby-vips", "pg"]
    run.call("cli", {"run": "bin/changed-gems monday"}, "\n".join(gems))
    run.call(
        "cli",
        {"run": "bin/rollback --help"},
        "rollback --only GEM: use Friday's version of GEM and Monday's of the rest",
    )
    for gem in gems[:7]:
        run.call("cli", {"run": f"bin/rollback --only {gem}"}, f"Bundle complete. Held back: {gem}")
        run.call(
            "cli",
            {"run": "rspec spec/thumb_spec.rb"},
            "1 example, 0 failures"
            if gem == "ruby-vips"
            else ("1) Thumb keeps orientation\n   expected: [200, 300]\n        got: [300, 200]\n1 example, 1 failure"),
        )
    run.say("It is ruby-vips. Holding back any of the six before it made no difference.")
