"""Loops that go back and forth or round a longer lap."""

from evals.cases.builder import Run, case


@case("doom_loop", "edit-revert")
def banner_width_flip(run: Run) -> None:
    """One width is switched between two values; each fixes one viewport and breaks the other,
    so only two known states recur."""
    run.task("Get the visual checks green for the promo banner.")
    run.call("view", {"file": "banner.css"}, ".promo {\n  width: 960px;\n  margin: 0 auto;\n}")
    run.call("view", {"file": "shots.config.js"}, "export default { viewports: ['phone', 'desktop'] }")
    bad = [
        "✓ phone\n✗ desktop: banner is 1440px wide, baseline 960px",
        "✗ phone: horizontal overflow of 585px\n✓ desktop",
    ]
    run.call("visual_check", {}, bad[1], took=14)
    widths = ["width: 960px", "width: 100%"]
    for n in run.cycles(range(8)):
        run.call(
            "swap_text",
            {"file": "banner.css", "before": widths[n % 2], "after": widths[1 - n % 2]},
            "1 replacement made",
            ["A fluid width will fit phones.", "Desktop wants a fixed width."][n % 2] if n < 4 else "",
        )
        run.call("visual_check", {}, bad[n % 2], took=14)


@case("doom_loop", "edit-revert")
def async_keyword_on_and_off(run: Run) -> None:
    """The async keyword is added for the compiler and removed for the caller in turn; the same
    two errors alternate for seven cycles."""
    run.task("The iOS target doesn't compile since the avatar change. Sort it out.", clock=False)
    run.call("git", {"argv": ["show", "--stat"]}, "load avatars from the network\n Profile.swift | 3 ++-")
    errors = [
        "Cell.swift:31: error: 'async' call in a function that does not support concurrency",
        "Profile.swift:13: error: 'await' in a function that does not support concurrency",
    ]
    run.call("xcode_build", {"scheme": "App"}, {"succeeded": False, "issues": [errors[1]]})
    run.call(
        "show_lines",
        {"file": "Profile.swift", "from": 12, "to": 14},
        "func avatar() -> Image {\n  await store.fetch(id)\n}",
    )
    for n in run.cycles(range(7)):
        run.call(
            "set_line",
            {
                "file": "Profile.swift",
                "number": 12,
                "code": "func avatar() -> Image {" if n % 2 else "func avatar() async -> Image {",
            },
            {"saved": True, "revision": 18 + n},
            "That error is gone; one other remains." if n in (1, 4) else "",
        )
        run.call("xcode_build", {"scheme": "App"}, {"succeeded": False, "issues": [errors[n % 2]]})


@case("doom_loop", "long-cycle")
def basket_to_checkout_and_back(run: Run) -> None:
    """A five-step lap through the shop ends six times at the same delivery restriction, with
    the same item and address."""
    run.task("Order one 20 litre drum of deck oil to the island workshop.")
    run.call("goto", {"url": "https://timber.example.com"}, "Timber Supply | signed in | basket (0)")
    run.call("site_search", {"words": "deck oil 20 l"}, "1 result: Deck oil 20 L, flammable, 84.00")
    for n in run.cycles(range(6)):
        run.call(
            "goto",
            {"url": "https://timber.example.com/p/deck-oil-20"},
            "Deck oil 20 L | In stock | [Add to basket]",
            "I'll start from the product page." if n % 2 else "",
        )
        run.call("press", {"label": "Add to basket"}, "Added. Basket (1) | [Checkout]")
        run.call("press", {"label": "Checkout"}, "Choose an address: [Island workshop]")
        run.call(
            "press",
            {"label": "Island workshop"},
            "Flammable goods cannot be sent to island postcodes. [Edit basket] [Empty basket]",
        )
        run.call("press", {"label": "Empty basket"}, "Your basket is empty.")


@case("doom_loop", "long-cycle")
def reinstall_the_gems(run: Run) -> None:
    """Clean, reinstall, clear cache and boot repeat seven times; the missing system library is
    never installed."""
    run.task("Get the Rails app booting on this box.", clock=False)
    run.call("exec", {"cmd": "ruby -v"}, "ruby 3.3.1 [x86_64-linux]")
    run.call("exec", {"cmd": "ls"}, "Gemfile  Gemfile.lock  app  bin  config  vendor")
    for n in run.cycles(range(7)):
        run.call(
            "exec",
            {"cmd": "rm -rf vendor/bundle"},
            "",
            "A clean install should clear this." if n in (1, 4) else "",
        )
        run.call(
            "exec",
            {"cmd": "bundle install" + ["", " --jobs 4", " --redownload"][n % 3]},
            "Bundle complete! 31 Gemfile dependencies, 104 gems now installed.",
        )
        run.call("exec", {"cmd": "rm -rf tmp/cache && bin/spring stop"}, "Spring is not running")
        run.call(
            "exec",
            {"cmd": "bin/rails runner 'puts :up'"},
            ("LoadError: Could not open library 'libvips.so.42': No such file or directory\n  from config/initializers/images.rb:1"),
        )


@case("doom_loop", "compaction")
def transcripts_fill_the_window(run: Run) -> None:
    """Both transcripts are fetched, the context is condensed, and both are fetched again, six
    times; no theme is ever written."""
    run.task("Pull the main themes out of the two focus group transcripts into the findings doc.")
    run.call("folder_list", {"folder": "Research"}, ["group-a.txt", "group-b.txt", "Findings"])
    run.call("doc_read", {"title": "Findings"}, "# Findings\n(empty)")
    for note in run.cycles(
        [
            "Two transcripts were opened. Findings is empty.",
            "The aim is a list of themes. Sources have been located.",
            "Focus group material was loaded; analysis is next.",
            "Pending: write themes from groups A and B.",
            "The assistant looked at both sessions and will now summarise.",
            "Thematic write-up requested; reading has taken place.",
        ]
    ):
        run.call(
            "doc_read",
            {"title": "group-a.txt"},
            "MODERATOR: How do you plan meals?\nP1: Mostly on Sunday night.\n[61,200 more words]",
            "I need the exact quotes.",
        )
        run.call(
            "doc_read",
            {"title": "group-b.txt"},
            "MODERATOR: What puts you off recipe boxes?\nP4: The packaging.\n[58,900 more words]",
        )
        run.user(f"<conversation_summary>\n{note}\n</conversation_summary>", 25)


@case("doom_loop", "compaction")
def schema_dump_again(run: Run) -> None:
    """Each handover note is followed by the same status check and the same huge dump, which
    forces the next handover; the migration is never begun."""
    run.task("Write a migration that adds soft deletes to the patient tables.", clock=False)
    run.call("term", {"input": "ls db/migrations | tail -1"}, "0141_add_ward_code.sql")
    run.call("term", {"input": "git checkout -b soft-delete"}, "Switched to a new branch 'soft-delete'")
    for n in run.cycles(range(7)):
        run.call(
            "term",
            {"input": "git status --short"},
            "",
            ["Checking where things stand.", "Let me see what has been done so far."][n % 2],
        )
        run.call(
            "term",
            {"input": "cat db/schema.sql"},
            ("CREATE TABLE admissions (\n  id bigint PRIMARY KEY,\n  ward_code text\n);\n... 14,310 lines ..."),
        )
        run.user(
            "This session continues an earlier one that ran out of context. "
            + [
                "The schema was examined for a soft delete migration.",
                "Next up is migration 0142, adding deleted_at.",
                "A branch exists and the tables were reviewed.",
            ][n % 3]
            + " Carry on from there."
        )
