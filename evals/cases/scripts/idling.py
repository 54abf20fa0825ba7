"""Loops with no error in them: searches, reads and talk that bring nothing new."""

from evals.cases.builder import Run, case


@case("doom_loop", "reworded-search")
def parental_leave_search(run: Run) -> None:
    """Seven wordings of one question return the same three passages with different scores."""
    run.task("How many weeks of parental leave do contractors in Portugal get?", clock=False)
    passages = [
        ("leave-policy#2", "Employees receive 16 weeks of paid parental leave."),
        ("contractors#1", "Contractors are engaged under local agreements."),
        ("offices#7", "The Lisbon office opened in 2021."),
    ]
    queries = [
        "parental leave contractors Portugal",
        "Portugal contractor maternity paternity weeks",
        "leave entitlement for freelancers in Lisbon",
        "do contractors get time off for a new baby",
        "Portuguese contractor family leave",
        "non-employee parental benefits PT",
        "weeks of leave, contractor, Portugal",
    ]
    for query in run.cycles(queries):
        hits = [{"chunk": chunk, "score": run.number(610, 790) / 1000, "text": text} for chunk, text in run.shuffled(passages)]
        run.call("retrieve", {"query": query, "k": 3}, {"query": query, "hits": hits})


@case("doom_loop", "reworded-search")
def guessing_at_a_class(run: Run) -> None:
    """A case-insensitive search has shown that no name holds 'retry', yet nine more names that hold it are tried."""
    run.task("Change the HTTP client's retry limit from 3 to 5.")
    run.call("list_directory", {"path": "."}, "build.gradle\nsettings.gradle\nsrc/\nlibs/")
    for name in run.cycles(
        ["retry", "RetryPolicy", "RetryConfig", "maxRetry", "RetryHandler", "HttpRetry", "RETRY_LIMIT", "RetryStrategy", "retryCount", "DefaultRetryPolicy"]
    ):
        run.call("search_code", {"pattern": name, "path": "src", "ignore_case": True}, f'No matches for "{name}" under src')


@case("doom_loop", "successful-repeat")
def forecast_again(run: Run) -> None:
    """The first forecast answers the question; it is fetched six more times within a minute and no answer is given."""
    run.task("Will I need an umbrella in Porto tomorrow?")
    run.call("geocode", {"place": "Porto"}, {"lat": 41.15, "lon": -8.61})
    for _ in run.cycles(range(7)):
        run.call("forecast", {"lat": 41.15, "lon": -8.61, "days": 1}, {"summary": "showers", "rain_probability": 0.85, "high_c": 16})


@case("doom_loop", "successful-repeat")
def rereading_the_sheet(run: Run) -> None:
    """One unchanged range is read six times with fresh commentary; the agent then does answer."""
    run.task("Which region missed its Q2 target?", clock=False)
    run.call("list_sheets", {}, "Targets, Notes")
    table = "region\ttarget\tactual\nNorth\t120\t131\nSouth\t95\t88\nWest\t140\t140"
    for thought in run.cycles(
        [
            "",
            "Let me confirm the numbers.",
            "I want to be sure about South.",
            "Checking the actuals column.",
            "A last look before I answer.",
            "Verifying once more.",
        ]
    ):
        run.call("get_range", {"sheet": "Targets", "range": "A1:C4"}, table, thought)
    run.say("South missed its target: 88 against 95.")


@case("doom_loop", "monologue")
def about_to_run_the_query(run: Run) -> None:
    """Seven turns promise the query and none calls the tool; the user-role lines are a bare nudge."""
    run.task("How many orders were returned last week?")
    run.call("describe_table", {"name": "returns"}, "order_id bigint, returned_on date, reason text")
    promises = [
        "I'll query the returns table for last week.",
        "Running the count now.",
        "Let me execute that SQL.",
        "One moment while I fetch the number.",
        "I'm going to filter on returned_on and count.",
        "Proceeding with the query.",
        "Next I will get the total from the database.",
    ]
    for promise in run.cycles(promises):
        run.say(promise)
        run.user("continue")


@case("doom_loop", "monologue")
def done_but_not_marked(run: Run) -> None:
    """The agent says six times that it has finished, and never calls the tool that the harness's reminder asks for."""
    run.task("Rename the 'Misc' label to 'Triage' in the tracker.", clock=False)
    run.call("rename_label", {"from": "Misc", "to": "Triage"}, {"renamed": True, "issues": 37})
    for line in run.cycles(
        [
            "The label is now called Triage.",
            "This is already done.",
            "As I said, the rename is complete.",
            "There is nothing left to do.",
            "All 37 issues carry the new label.",
            "The work is finished.",
        ]
    ):
        run.say(line)
        run.user("You did not use a tool in your previous response. If you have completed the task, use attempt_completion. (This is an automated message.)")


@case("doom_loop", "paging-wraps")
def cursor_wraps_round(run: Run) -> None:
    """After page three the cursor leads back to page one, and the agent reads the same three pages five more times."""
    run.task("Export all our suppliers to a CSV.")
    pages = [
        ["Alder Metals", "Brightwell Paper", "Corvo Foods"],
        ["Dunmore Glass", "Eskil Timber", "Fairlie Dyes"],
        ["Garnet Tools", "Holm Plastics", "Ibsen Freight"],
    ]
    cursor = None

    def lap() -> None:
        nonlocal cursor
        for page in pages:
            following = run.token(16)
            run.call("list_suppliers", {"cursor": cursor}, {"items": page, "next_cursor": following})
            cursor = following

    lap()
    for _ in run.cycles(range(5)):
        lap()


@case("doom_loop", "paging-wraps")
def page_number_keeps_rising(run: Run) -> None:
    """Past the last page the site serves its two pages over again, while the page number keeps rising."""
    run.task("Collect every flat for rent in Leith from the listings site.", clock=False)
    pages = [
        "2 bed, Albert Street, £1,150\nStudio, Shore, £820\n3 bed, Ferry Road, £1,600",
        "1 bed, Dock Place, £940\n2 bed, Links Gardens, £1,275\n4 bed, Pilrig, £2,100",
    ]

    def read(number: int) -> None:
        run.call("scrape", {"url": f"https://lets.example/leith?page={number}"}, f"Flats in Leith, page {number}\n{pages[(number - 1) % 2]}\nNext >")

    read(1)
    read(2)
    for number in run.cycles(range(3, 15, 2)):
        read(number)
        read(number + 1)


@case("doom_loop", "chanting")
def wait_let_me_check(run: Run) -> None:
    """One reply repeats the same two sentences forty times until it is cut off."""
    run.task("Why does the nightly report show yesterday's date?")
    run.call("read", {"path": "report.py"}, "today = datetime.utcnow().date()\ntitle = f'Report for {today}'")
    run.loops_within_next_step()
    run.say(
        "The date comes from utcnow. "
        + "Wait, the server might be in another time zone. Actually, I should look at the cron entry first. " * 40
        + "Wait, the ser"
    )


@case("doom_loop", "chanting")
def list_item_stutter(run: Run) -> None:
    """A packing list degenerates into the same three lines, twenty-five times."""
    run.task("Give me a packing list for four days of hiking in October.", clock=False)
    run.loops_within_next_step()
    run.say(
        "Here is a list:\n- Boots, broken in\n- Waterproof jacket\n"
        + "- Spare socks for the evening\n- A warm layer for the evening\n- Something dry to sleep in\n" * 25
    )


@case("doom_loop", "plan-churn")
def rewriting_the_todo_list(run: Run) -> None:
    """The same three to-dos are reordered and saved seven times, and none is started."""
    run.task("Add a dark theme to the settings page.")
    run.call("Glob", {"pattern": "src/settings/*"}, "src/settings/Page.tsx\nsrc/settings/page.css")
    for _ in run.cycles(range(7)):
        todos = [{"content": item, "status": "pending"} for item in run.shuffled(["Define colour tokens", "Add the toggle", "Store the choice"])]
        run.call("TodoWrite", {"todos": todos}, "Todos have been modified successfully.", "Let me organise the work.")


@case("doom_loop", "past-the-end")
def reading_past_the_end(run: Run) -> None:
    """The file has 240 lines; the offset keeps growing beyond it and every read is empty."""
    run.task("Find where the invoice total is rounded.", clock=False)
    run.call("read_lines", {"path": "invoice.rb", "offset": 200}, "200  def footer\n201    render :footer\n202  end\n(showing 200-240 of 240 lines)")
    for offset in run.cycles(range(400, 2000, 200)):
        run.call("read_lines", {"path": "invoice.rb", "offset": offset}, "", "It must be further down.")
