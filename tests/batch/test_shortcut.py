"""After its first answer, `label` sends without litellm. No server or row may show a difference
from `audit`, which sends every request through litellm."""

import json
from unittest.mock import Mock

import pytest
from support.labelling import PRICES, job_number, lines_of, write_table
from support.llm_server import (
    LLMServer,
    Response,
    answer,
    error,
    hang_up,
    slow,
    text,
    truncated,
)

from loopjudge.judge.llm.libraries import load_litellm

RUNS = 4


@pytest.fixture
def completion(monkeypatch):
    """The real litellm.completion, counted."""
    litellm = load_litellm()
    monkeypatch.setattr(litellm, "completion", Mock(wraps=litellm.completion))
    return litellm.completion


@pytest.fixture
def run(loopjudge, tmp_path, out, completion):
    """What a command gave, and what a new server received from it."""
    table = write_table(tmp_path / "t.jsonl", RUNS)

    def run(command, *flags, script=()):
        completion.reset_mock()
        own = ["--out", out, "--concurrency", 1] if command == "label" else ["--json"]
        with LLMServer() as server:
            server.script(*script)
            said = loopjudge(command, table, *own, *server.flags, *PRICES, "--no-cache", *flags)
        rows = said.out if command == "audit" else out.read_text() if out.exists() else ""
        for envelope in server.envelopes:
            del envelope["host"]
        return {
            "status": said.status,
            "rows": [json.loads(line) for line in rows.splitlines()],
            "bodies": server.requests,
            "envelopes": server.envelopes,
        }

    return run


@pytest.mark.parametrize("mode", ["json_schema", "tools", "md_json"])
@pytest.mark.parametrize("model", ["openai/gpt-4o-mini", "azure/gpt-4o-mini"])
def test_the_server_gets_what_litellm_would_send(run, completion, monkeypatch, model, mode):
    for name in ("OPENAI_API_KEY", "OPENAI_ORGANIZATION", "AZURE_API_KEY"):
        monkeypatch.setenv(name, f"test-{name}")
    flags = ["--model", model, "--mode", mode, "--set", "judge_max_tokens=900"]
    audited = run("audit", *flags)
    assert (audited["status"], completion.call_count) == (0, RUNS)
    assert run("label", *flags) == audited
    assert completion.call_count == 1


def thinking_first(body):
    content = answer()(body).body["choices"][0]["message"]["content"]
    return text(f"<think>Is it {{stuck}}?</think>{content}")(body)


def without_usage(body):
    response = answer()(body)
    del response.body["usage"]
    return response


ODD_REPLIES = {
    "rate limit": error(429, retry_after=0),
    "long wait": error(429, retry_after=3600),
    "quota": error(429, "insufficient_quota"),
    "server fault": error(503, retry_after=0),
    "refusal": error(400),
    "overflow": error(400, "This model's maximum context length is 2048 tokens."),
    "mode": error(400, "response_format of type json_schema is not supported"),
    "temperature": error(400, "temperature is not supported"),
    "truncated": truncated(),
    "invalid": text("{}"),
    "web page": lambda _: Response(b"<html>Sign in</html>"),
    "error as an answer": lambda _: Response({"error": {"message": "No credit", "code": 402}}),
    "no choices": lambda _: Response({"choices": []}),
    "thinking": thinking_first,
    "no usage": without_usage,
    "hang-up": hang_up(),
    "timeout": slow(60),
}


@pytest.mark.parametrize("name", ODD_REPLIES)
def test_an_odd_reply_is_read_as_litellm_reads_it_and_not_asked_for_again(run, name):
    script = [answer(), ODD_REPLIES[name]]
    flags = ["--set", "judge_timeout=3", "--set", "judge_retries=0"] if name == "timeout" else []
    assert run("label", *flags, script=script) == run("audit", *flags, script=script)


def test_a_question_that_litellm_rewrites_always_goes_through_it(run, completion, monkeypatch):
    """For a model that takes no system message, it changes the role."""
    litellm = load_litellm()
    listing = {"litellm_provider": "openai", "mode": "chat", "supports_system_messages": False}
    monkeypatch.setitem(litellm.model_cost, "o1-plain", listing)
    monkeypatch.setattr(litellm, "open_ai_chat_completion_models", {"o1-plain"})
    labelled = run("label", "--model", "openai/o1-plain", "--mode", "md_json")
    assert {body["messages"][0]["role"] for body in labelled["bodies"]} == {"user"}
    assert completion.call_count >= len(labelled["bodies"]) >= RUNS


def test_a_key_that_has_expired_is_fetched_afresh(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "first")

    def expired(body):
        monkeypatch.setenv("OPENAI_API_KEY", "second")
        return error(401)(body)

    labelled = run("label", script=[answer(), expired])
    keys = [envelope["authorization"].split()[1] for envelope in labelled["envelopes"]]
    assert (labelled["status"], keys) == (0, ["first"] * 2 + ["second"] * (RUNS - 1))


@pytest.mark.parametrize("status", [401, 403])
def test_a_key_that_is_revoked_stops_the_job_and_is_not_tried_again(run, status):
    labelled = run("label", script=[answer(), error(status)])
    assert (labelled["status"], len(labelled["bodies"])) == (2, 2)


def test_cookies_are_returned(run):
    def setting(cookie):
        return lambda body: Response(answer()(body).body, headers={"Set-Cookie": cookie})

    labelled = run("label", script=[setting("route=a"), answer(), setting("route=b")])
    cookies = [envelope.get("cookie") for envelope in labelled["envelopes"]]
    assert cookies == [None, "route=a", "route=a", "route=b"]


def test_litellms_callbacks_see_every_request(run, completion, monkeypatch):
    monkeypatch.setattr(load_litellm(), "input_callback", [lambda *_: None])
    assert (run("label")["status"], completion.call_count) == (0, RUNS)


def test_many_requests_at_once_each_get_their_own_answer(loopjudge, server, tmp_path, out):
    table = write_table(tmp_path / "t.jsonl", 120)
    server.delay = 0.1
    server.default = lambda body: answer(reason=f"Job {job_number(body)}.")(body)
    server.script(*[*[server.default] * 9, error(429, retry_after=0)] * 10)
    command = ["label", table, "--out", out, *server.flags, "--set", "judge_retries=10"]
    assert loopjudge(*command, "--concurrency", 12).status == 0
    reasons = [row["episodes"][0]["reason"] for row in lines_of(out)]
    assert reasons == [f"Job {number}." for number in range(120)]
    assert server.most_at_once <= server.connections <= 12
    assert loopjudge(*command, "--restart").status == 0
    assert len(server.requests) == 130
