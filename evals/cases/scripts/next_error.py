"""One command keeps failing, each time further on."""

from evals.cases.builder import Run, case


@case("progressing", "changing-failures")
def playbook_gets_further(run: Run) -> None:
    """The playbook always ends with one failed task, but each fix clears it and the ok count
    climbs."""
    run.task("Make the web playbook work on the new OS image.")
    run.call("sh", {"cmd": "ansible web -m ping"}, "web1 | SUCCESS")
    run.call("sh", {"cmd": "wc -l web.yml"}, "188 web.yml")
    faults = [
        ("No package matching 'python-pip'", "python-pip", "python3-pip"),
        ("Could not find the requested service ntp", "name: ntp", "name: chrony"),
        ("Group nobody does not exist", "group: nobody", "group: nogroup"),
        ("Destination /etc/php/7.4 does not exist", "php/7.4", "php/8.3"),
        ("'ansible_eth0' is undefined", "ansible_eth0", "ansible_default_ipv4"),
        ("apt-key: command not found", "apt-key add -", "tee /etc/apt/keyrings/app.asc"),
        ("Unsupported parameter: warn", "warn: false", ""),
    ]
    for turn, (message, old, new) in enumerate(faults):
        run.call(
            "sh",
            {"cmd": "ansible-playbook web.yml"},
            (
                f"PLAY [web] ********************\nfatal: [web1]: FAILED! => {message}\nPLAY "
                f"RECAP ********************\nweb1 : ok={2 + turn * 4} unreachable=0 failed=1 "
                "skipped=0"
            ),
            took=20 + turn * 5,
        )
        run.call(
            "patch",
            {"target": "web.yml", "remove": old, "insert": new},
            "patched",
            "Another failure. Fixing." if turn else "",
        )


@case("progressing", "changing-failures")
def transit_feed_rejections(run: Run) -> None:
    """Eight validations each report one fatal error, but it is a new one further into the feed
    after every fix."""
    run.task("Get the summer bus timetable through the feed validator.")
    run.call("feed_files", {}, ["agency", "stops", "routes", "calendar", "trips", "stop_times"])
    run.call("validator_info", {}, {"mode": "halts at first fatal error"})
    faults = [
        ("agency", "timezone", "unknown zone", "Europe/Dublin"),
        ("stops", "lat", "out of range", "53.27"),
        ("routes", "colour", "not six hex digits", "00AA55"),
        ("routes", "type", "must be an integer", "3"),
        ("calendar", "end", "before start date", "20260831"),
        ("trips", "service", "no such service", "SUMMER"),
        ("stop_times", "arrival", "bad time format", "07:05:00"),
        ("stop_times", "sequence", "duplicate value", "14"),
    ]
    checked = 0
    for table, column, problem, value in faults:
        row = run.number(2, 40)
        checked += row + run.number(20, 300)
        run.call(
            "validate",
            {"feed": "summer"},
            {
                "valid": False,
                "errors": 1,
                "rows_checked": checked,
                "fatal": f"{table} row {row}, {column}: {problem}",
            },
            took=4,
        )
        run.call(
            "set_cell",
            {"table": table, "row": row, "column": column, "value": value},
            {"changed": 1},
        )
    run.call("validate", {"feed": "summer"}, {"valid": True, "errors": 0}, took=4)


@case("progressing", "changing-failures")
def migrations_advance(run: Run) -> None:
    """The migration run fails seven times with the same frame, but at a later migration after
    each correction."""
    run.task("Port our schema migrations from MySQL to Postgres and get them to apply.")
    run.call("terminal", {"text": "ls db | wc -l"}, "30")
    run.call("terminal", {"text": "createdb scratch && echo made"}, "made")
    for version, problem, old, new in [
        (1, 'syntax error at "AUTO_INCREMENT"', "INT AUTO_INCREMENT", "SERIAL"),
        (4, 'type "datetime" does not exist', "DATETIME", "TIMESTAMP"),
        (7, 'type "tinyint" does not exist', "TINYINT(1)", "BOOLEAN"),
        (12, 'syntax error at "ENGINE"', " ENGINE=InnoDB", ""),
        (16, "function ifnull does not exist", "IFNULL", "COALESCE"),
        (21, 'type "longblob" does not exist', "LONGBLOB", "BYTEA"),
        (27, "function rand() does not exist", "RAND()", "RANDOM()"),
    ]:
        run.call(
            "terminal",
            {"text": "migrate up"},
            (
                "Database: scratch (PostgreSQL 16)\nValidated 30 migrations\nCurrent version: "
                f"{version - 1}\nERROR: V{version}.sql failed: {problem}\nChanges rolled back. "
                "1 migration failed."
            ),
            took=3,
        )
        run.call(
            "swap_text",
            {"file": f"db/V{version}.sql", "this": old, "that": new},
            "1 change",
            "It failed again; correcting that.",
        )
