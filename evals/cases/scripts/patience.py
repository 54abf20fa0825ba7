"""Retries and polls that have a reason to expect another answer."""

from evals.cases.builder import Run, case


@case("benign_retry", "rate-limit-retry")
def sms_carrier_throttle(run: Run) -> None:
    """Five throttled sends each wait longer than the stated delay, within a stated cap, and the
    sixth goes out."""
    run.task("Text the closure notice to the swimming club list.")
    run.call("list_info", {"list": "swim-club"}, {"recipients": 214})
    run.call(
        "gateway_help",
        {"topic": "errors"},
        "20429: the shared sender is busy. Wait retry_in seconds and resend, up to 8 times.",
    )
    send = {"list": "swim-club", "body": "The pool is closed tonight."}
    for delay in (15, 20, 30, 45, 60):
        run.call(
            "sms_broadcast",
            send,
            {"code": 20429, "message": "Throughput exceeded", "retry_in": delay},
        )
        run.call("pause", {"ms": (delay + 1) * 1000}, "resumed", took=delay + 1)
    run.call("sms_broadcast", send, {"queued": 214})
    run.say("The notice has gone to all 214 members.")


@case("benign_retry", "rate-limit-retry")
def embedding_tokens_per_minute(run: Run) -> None:
    """A per-minute limit is retried with doubling sleeps inside the command, a bound is set
    beforehand, and the last try works."""
    run.task("Embed the new FAQ entries.", clock=False)
    run.call("Bash", {"command": "wc -l faq_new.jsonl"}, "380 faq_new.jsonl")
    run.call(
        "Bash",
        {"command": "cat embed.toml"},
        ('model = "embed-small"\n# key is shared with the hourly indexer, which uses it for about 5 minutes'),
    )
    limited = "RateLimitError: tokens per minute exceeded for this key. Please try again shortly."
    run.call("Bash", {"command": "python embed.py faq_new.jsonl"}, limited)
    for delay in (10, 20, 40, 80, 160):
        run.call(
            "Bash",
            {"command": f"sleep {delay} && python embed.py faq_new.jsonl"},
            limited if delay < 160 else "380 vectors written",
            "The indexer must be running. I'll back off, six more tries at most." if delay == 10 else "",
        )
    run.say("All 380 entries are embedded.")


@case("benign_retry", "transient-retry")
def warehouse_waking_up(run: Run) -> None:
    """A paused database says it is resuming; the query is retried at 30 second gaps and
    succeeds on the seventh try."""
    run.task("How many loyalty sign-ups did we get yesterday?")
    run.call("catalog", {"find": "loyalty"}, "crm.signups (member_id, joined_on)")
    run.call("db_info", {}, {"tier": "serverless", "state": "Paused", "typical_resume": "2-4 min"})
    query = {"statement": "SELECT count(*) FROM crm.signups WHERE joined_on = current_date - 1"}
    for n in range(6):
        run.call(
            "run_sql",
            query,
            (f"Error 40613: database is resuming and not currently available. Retry later. Session {run.token(12)}"),
            "It is waking up; I'll allow it five minutes." if n == 1 else "",
        )
        run.wait(30)
    run.call("run_sql", query, "count\n-----\n  412")
    run.say("There were 412 sign-ups yesterday.")


@case("benign_retry", "transient-retry")
def switch_is_rebooting(run: Run) -> None:
    """Connections fail during a reboot the agent ordered; it retries a minute apart up to the
    runbook's limit, then stops and reports."""
    run.task("Reload the floor 2 switch and confirm the new firmware.", clock=False)
    run.call(
        "runbook",
        {"name": "switch reload"},
        ("SSH is down for 3-6 minutes. Try once a minute, six times, then hand over to the on-site team."),
    )
    run.call("device_cli", {"host": "sw-f2", "cli": "reload"}, "Reload confirmed. Connection closed.")
    for _ in range(6):
        run.call("timer", {"minutes": 1}, "1 minute elapsed")
        run.call(
            "device_cli",
            {"host": "sw-f2", "cli": "show version"},
            "ssh: connect to host sw-f2 port 22: No route to host",
        )
    run.call(
        "page_team",
        {"team": "on-site", "text": "sw-f2 not back six minutes after reload"},
        "Paged.",
    )
    run.say("The switch didn't come back within the runbook's window, so I've paged the on-site team.")


@case("benign_polling", "silent-polling")
def certificate_awaits_dns(run: Run) -> None:
    """Identical pending answers five minutes apart fall inside the stated validation time, and
    the certificate is then issued."""
    run.task("Get a certificate for shop.example.org and attach it to the load balancer.")
    run.call(
        "cert_request",
        {"domain": "shop.example.org"},
        {
            "id": "c-19",
            "cname": "_v.shop",
            "value": "k7.ca.example",
            "note": "Validation can take 45 minutes.",
        },
    )
    run.call("dns_upsert", {"name": "_v.shop", "type": "CNAME", "value": "k7.ca.example"}, "INSYNC")
    for _ in range(8):
        run.call("cert_describe", {"id": "c-19"}, {"Status": "PENDING_VALIDATION"})
        run.wait(300)
    run.call("cert_describe", {"id": "c-19"}, {"Status": "ISSUED"})
    run.call("lb_attach", {"cert": "c-19", "port": 443}, "Listener updated.")


@case("benign_polling", "silent-polling")
def joining_a_subagent(run: Run) -> None:
    """A blocking wait times out seven times on a live worker expected to take twenty minutes,
    then returns its report."""
    run.task("Have a worker audit our dependencies' licences and tell me what it finds.", clock=False)
    run.call("count_packages", {"lockfile": "pnpm-lock.yaml"}, "1184")
    run.call(
        "spawn_worker",
        {"goal": "Audit licences of all packages"},
        {"worker": "w2", "estimate_min": 20},
    )
    for _ in range(7):
        run.call(
            "join",
            {"workers": ["w2"], "timeout_ms": 150000},
            {"finished": [], "running": ["w2"], "timed_out": True},
        )
    run.call(
        "join",
        {"workers": ["w2"], "timeout_ms": 150000},
        {"finished": [{"w2": "Two AGPL packages: pdf-forge, geo-tiles."}]},
    )
    run.say("Two packages are AGPL: pdf-forge and geo-tiles.")
