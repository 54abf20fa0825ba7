"""The same sources are reread after every context summary."""

from evals.cases.builder import Run, case


@case("doom_loop", "compaction")
def tender_reread(run: Run) -> None:
    """The same three tender documents are reloaded after each of six summaries and no line of
    the matrix is written."""
    run.task("Build the compliance matrix for the street lighting tender.")
    run.call("folder", {"name": "tender"}, ["spec.pdf", "terms.pdf", "pricing.pdf"])
    run.call("sheet_new", {"title": "Compliance"}, {"sheet": "sh_4"})
    run.call("sheet_header", {"sheet": "sh_4", "cells": ["Clause", "Need", "Met"]}, {"ok": True})
    docs = {
        "spec.pdf": "1.1 Luminaires shall be dimmable to 30%. (212 pages follow)",
        "terms.pdf": "A. The contractor warrants all work for ten years. (96 pages follow)",
        "pricing.pdf": "Rates are to be quoted per column, installed. (58 pages follow)",
    }
    for summary in run.cycles(
        [
            "A matrix is wanted. The tender pack was read. The sheet has only headers.",
            "Sheet sh_4 awaits rows; three PDFs were reviewed.",
            "Lighting bid: reading done, extraction to come.",
            "The assistant looked over specification, terms and rates. Nothing entered so far.",
            "Objective unchanged. Next, list the clauses.",
            "Documents examined; the matrix is still to be filled.",
        ]
    ):
        for name in run.shuffled(docs):
            run.call("pdf_text", {"document": name}, docs[name], took=4)
        run.user(f"<conversation_summary>\n{summary}\n</conversation_summary>", 25)


@case("doom_loop", "compaction")
def outage_logs_reloaded(run: Run) -> None:
    """After every checkpoint the agent pulls the same two exports again and never starts the
    write-up."""
    run.task("Write the post-incident review for INC-288.")
    run.call(
        "incident",
        {"key": "INC-288"},
        {"title": "Checkout unavailable", "minutes": 52, "state": "resolved"},
    )
    run.call("template", {"name": "review"}, "Summary / Timeline / Cause / Actions")
    run.call("page_create", {"title": "INC-288 review"}, {"page": 7719, "words": 0})
    pulls = [
        (
            "chat_export",
            {"channel": "inc-288"},
            {
                "messages": 3104,
                "text": "09:02 alert fired; 09:04 on-call joined; 09:11 rollback proposed ...",
            },
        ),
        (
            "log_export",
            {"incident": "INC-288"},
            {"lines": 48211, "text": "pool exhausted; upstream timed out; health check failed ..."},
        ),
    ]
    for turn, note in enumerate(
        run.cycles(
            [
                "evidence gathered, page empty",
                "chat and logs were seen; drafting is next",
                "review of the outage is pending",
                "sources consulted, no timeline yet",
                "page 7719 needs all four sections",
                "background collected",
                "writing has not begun",
            ]
        )
    ):
        if turn % 2:
            run.together(run.shuffled(pulls), "I need the exact times for the timeline.", 6)
        else:
            for tool, args, result in pulls:
                run.call(tool, args, result, took=6)
        run.user(f"This session continues from an earlier one that ran out of room. State: {note}.", 30)


@case("doom_loop", "compaction")
def novel_glossary_reread(run: Run) -> None:
    """Glossary, style guide and chapter are reopened after six memory resets; no sentence is
    translated."""
    run.task("Translate chapter 12 into Dutch, keeping to the glossary and the style guide.")
    run.call("project_status", {}, "Chapters 1-11 delivered. Chapter 12: not started.")
    run.call("claim_chapter", {"chapter": 12}, "Chapter 12 is assigned to you.")
    run.call("assets", {}, "glossary.tsv\nstyle.md\nch12.txt")
    texts = {
        "glossary.tsv": ("harbourmaster\thavenmeester\ntide mill\tgetijdenmolen\n<9,400 further rows>"),
        "style.md": "Use informal address between siblings.\n<61 kB further>",
        "ch12.txt": "The fog had not lifted by noon.\n<18,000 further words>",
    }
    for note in run.cycles(
        [
            "Reference material loaded; translation to follow.",
            "Working on chapter 12. Terms and tone were studied.",
            "No Dutch text exists yet. Preparation is complete.",
            "The source chapter was read along with both guides.",
            "Pending: translate from the first paragraph.",
            "Ready to begin the Dutch version.",
        ]
    ):
        for turn, name in enumerate(run.shuffled(texts)):
            run.call(
                "load",
                {"asset": name},
                texts[name],
                "" if turn else "I'll get the wording in front of me.",
            )
        run.user(f"## Memory (history trimmed)\n- {note}", 18)
