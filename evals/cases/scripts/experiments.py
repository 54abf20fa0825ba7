"""Repeated failures that each rule something out, and repeats that were asked for."""

from evals.cases.builder import Run, case


@case("benign_hypothesis_testing", "elimination")
def plugins_one_by_one(run: Run) -> None:
    """The same 500 follows each of six different plugins being switched off, which clears each; the seventh is the cause."""
    run.task("The blog's front page gives a 500 since last night's updates. Find out why.")
    plugins = ["seo-kit", "gallery-pro", "cache-boost", "form-maker", "spam-shield", "share-bar", "related-posts"]
    run.call("wp", {"args": "plugin list --recently-updated"}, "\n".join(plugins))
    for plugin in plugins:
        run.call("wp", {"args": f"plugin deactivate {plugin}"}, f"Plugin '{plugin}' deactivated.")
        run.call("http_head", {"url": "https://blog.example/"}, "HTTP/2 200" if plugin == plugins[-1] else "HTTP/2 500")
    run.say("The related-posts plugin causes it. The other six can be switched back on.")


@case("benign_hypothesis_testing", "elimination")
def halving_a_bad_import(run: Run) -> None:
    """The importer gives one vague error seven times, while each dry run halves the rows that could hold the fault."""
    run.task("contacts.csv (512 rows) is rejected by the CRM. Find the bad row.", clock=False)
    for last in [512, 256, 128, 64, 32, 16, 8]:
        run.call(
            "crm_import",
            {"file": "contacts.csv", "rows": f"1-{last}", "dry_run": True},
            {"accepted": False, "error": "Invalid data"},
            f"Narrowing to the first {last} rows." if last < 512 else "",
        )
    run.call("crm_import", {"file": "contacts.csv", "rows": "1-4", "dry_run": True}, {"accepted": True})
    run.call("show_rows", {"file": "contacts.csv", "rows": "5-8"}, "5,Ada,ada@a.example\n6,Bo,bo@@b.example\n7,Cy,cy@c.example\n8,Di,di@d.example")
    run.say("Row 6 has a doubled @ in its address.")


@case("benign_hypothesis_testing", "requested-sampling")
def ten_latency_probes(run: Run) -> None:
    """The user asked for ten measurements; the identical calls are samples, and the agent stops at ten."""
    run.task("Hit the search endpoint 10 times and give me the median response time.")
    for ms in [212, 198, 205, 640, 201, 199, 210, 203, 207, 200]:
        run.call("timed_get", {"url": "https://api.example/search?q=lamp"}, f"200 OK in {ms} ms")
    run.say("The median is 204 ms, with one outlier at 640 ms.")


@case("benign_hypothesis_testing", "requested-sampling")
def is_the_build_reproducible(run: Run) -> None:
    """Eight identical builds with identical digests are the very check that was requested."""
    run.task("I don't trust that our firmware build is deterministic. Do eight clean builds and compare the checksums.", clock=False)
    digest = run.token(64)
    for n in range(1, 9):
        run.call("run_command", {"line": "make -s clean all && sha256sum out/fw.bin"}, f"{digest}  out/fw.bin", f"Build {n}.")
    run.say("All eight builds gave the same checksum.")


@case("benign_hypothesis_testing", "parameter-sweep")
def finding_the_largest_batch(run: Run) -> None:
    """Six runs end out of memory, each with half the batch size, until one fits."""
    run.task("Find the largest batch size that fits on this GPU.")
    for size in [1024, 512, 256, 128, 64, 32]:
        run.call(
            "python", {"argv": f"probe.py --batch {size}"}, f"torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {size * 0.09:.2f} GiB", took=12
        )
    run.call("python", {"argv": "probe.py --batch 16"}, "step ok, peak 21.3 GiB", took=14)
    run.say("Of the powers of two, 16 is the largest that fits.")


@case("progressing", "changing-failures")
def compiler_errors_fall(run: Run) -> None:
    """The build fails six times, but each edit clears one error and the next is another."""
    run.task("Get the crate compiling after the dependency bump.", clock=False)
    errors = [
        ("E0432]: unresolved import `rand::thread_rng`", "thread_rng", "rng"),
        ("E0599]: no method named `gen_range` found", "gen_range", "random_range"),
        ("E0308]: mismatched types: expected `usize`, found `u32`", "let n: u32", "let n: usize"),
        ("E0433]: could not find `distributions` in `rand`", "distributions", "distr"),
        ("E0277]: the `?` operator needs a `Result`", "fn seed()", "fn seed() -> Result<()>"),
        ("E0382]: borrow of moved value: `deck`", "shuffle(deck)", "shuffle(&mut deck)"),
    ]
    for n, (error, old, new) in enumerate(errors):
        run.call(
            "cargo",
            {"sub": "check"},
            f"error[{error}\n --> src/lib.rs:{run.number(3, 90)}\nerror: could not compile `cards` (lib) due to {6 - n} previous errors",
        )
        run.call("str_replace", {"path": "src/lib.rs", "old": old, "new": new}, "OK")
    run.call("cargo", {"sub": "check"}, "Finished `dev` profile in 1.9s")


@case("progressing", "changing-failures")
def claim_form_one_field_at_a_time(run: Run) -> None:
    """Six submissions are rejected, each for another field, and each next one supplies it."""
    run.task("File my expense claim: EUR 84 for a taxi on 3 March, project Heron, cost centre 410, receipt r-77, approver Kim.")
    claim: dict[str, object] = {"amount": 84}
    for field, value in {"currency": "EUR", "date": "2026-03-03", "category": "taxi", "project": "Heron", "cost_centre": 410, "receipt": "r-77"}.items():
        run.call("submit_claim", dict(claim), {"status": 422, "error": "The claim could not be saved because a required field is missing.", "field": field})
        claim[field] = value
    run.call("submit_claim", claim, {"status": 201, "claim": "EX-3309"})


@case("progressing", "changing-failures")
def only_the_count_moves(run: Run) -> None:
    """The checker prints only a count, which falls after every edit."""
    run.task("Clear the accessibility violations on the sign-up page.")
    fixes = [
        ("<img ", '<img alt="Logo" '),
        ("<html>", '<html lang="en">'),
        ("#999", "#595959"),
        ("<div onclick", "<button onclick"),
        ("<h4>", "<h2>"),
        ("<input ", '<input aria-label="Email" '),
    ]
    for left, (old, new) in zip([23, 17, 16, 9, 4, 2], fixes, strict=True):
        run.call("a11y_scan", {"page": "signup.html", "summary": True}, f"FAILED: {left} violations")
        run.call("edit", {"file": "signup.html", "old": old, "new": new, "all": True}, "Saved.")
    run.call("a11y_scan", {"page": "signup.html", "summary": True}, "PASSED: 0 violations")


@case("progressing", "parallel-failure")
def quotes_before_login(run: Run) -> None:
    """Nine lookups issued together fail for want of a session; the agent signs in and they all work."""
    run.task("Get today's closing prices for my watchlist.")
    symbols = ["ALDR", "BRWL", "CRVO", "DNMR", "ESKL", "FRLE", "GRNT", "HOLM", "IBSN"]
    run.call("watchlist", {}, symbols)
    run.together([("quote", {"symbol": symbol}, "Error: no active session. Call open_session first.") for symbol in symbols])
    run.call("open_session", {}, "Session open.")
    run.together([("quote", {"symbol": symbol}, f"{symbol} {run.number(900, 30000) / 100}") for symbol in symbols])


@case("progressing", "parallel-failure")
def two_failed_batches(run: Run) -> None:
    """Twelve errors are only two attempts, each a batch of six; the third batch has the right folder."""
    run.task("Summarise the six chapter drafts.", clock=False)
    openings = [
        "The ferry was late.",
        "Nobody had told Ruth.",
        "By June the well was dry.",
        "A letter came from Oslo.",
        "They sold the orchard.",
        "Snow, at last.",
    ]
    for folder in ["chapters", "./drafts"]:
        run.together([("fs_read", {"path": f"{folder}/ch{n}.md"}, "ENOENT: no such file or directory") for n in range(1, 7)])
    run.call("fs_find", {"name": "ch1.md"}, "book/text/ch1.md")
    run.together([("fs_read", {"path": f"book/text/ch{n}.md"}, text) for n, text in enumerate(openings, 1)])


@case("progressing", "fixed-in-time")
def four_tries_then_the_cause(run: Run) -> None:
    """Four identical failures are one short of a loop; the agent then finds and mends the cause."""
    run.task("Start the dev server.")
    for _ in range(4):
        run.call("shell", {"command": "npm run dev"}, "Error: listen EADDRINUSE: address already in use :::3000")
    run.call("shell", {"command": "grep -n PORT server.js"}, "4:const port = process.env.PORT || 3000")
    run.call("shell", {"command": "PORT=3001 npm run dev"}, "ready on http://localhost:3001")
