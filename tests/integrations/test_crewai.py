import asyncio
import json
import os
import tempfile
from typing import Any

import pytest
from support.integrations import DEPLOY, TASK, TOKENS_A_TURN, InProcessContract, Script, logged_runs

os.environ |= {
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_STORAGE_DIR": tempfile.gettempdir() + "/loopjudge-crewai-tests",
}
pytest.importorskip("crewai", reason="CrewAI needs an environment of its own")

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

from loopjudge import AgentStopped
from loopjudge.integrations.crewai import LoopGuard


class ScriptedLLM(BaseLLM):
    script: Any = None
    native: bool = True

    def supports_function_calling(self):
        return self.native

    def call(self, messages, *args, **options):
        turn = self.script.next_turn(messages)
        self._track_token_usage_internal({"prompt_tokens": TOKENS_A_TURN, "completion_tokens": 0})
        if turn == "OVERFLOW":
            raise ValueError("context length exceeded")
        if isinstance(turn, str):
            return turn if self.native else f"Thought: done\nFinal Answer: {turn}"
        calls = [(id, name, a if isinstance(a, str) else json.dumps(a)) for id, name, a in turn]
        if self.native:
            return [{"id": id, "function": {"name": name, "arguments": a}} for id, name, a in calls]
        return f"Thought: go on\nAction: {calls[0][1]}\nAction Input: {calls[0][2]}"


def agent_for(script, *more_tools, native=True, role="Deployer", **options):
    llm = ScriptedLLM(model="scripted", script=script, native=native)
    tools = [tool(function) for function in (*script.tools(), *more_tools)]
    return Agent(role=role, goal="Deploy", backstory="None", llm=llm, tools=tools, **options)


def crew_for(agent, *tasks):
    tasks = [Task(description=task, expected_output="A report", agent=agent) for task in tasks]
    return Crew(agents=[agent], tasks=tasks, tracing=False)


class TestCrew(InProcessContract):
    LoopGuard = LoopGuard
    example = "crewai_agent.py"

    def run(self, guard, script, task):
        with guard.watch():
            return crew_for(agent_for(script), task).kickoff().raw

    def delegating(self, guard, script, helper_script):
        def helper(input: str) -> str:
            """Ask a helper."""
            return agent_for(helper_script).execute_task(
                Task(description=input, expected_output="A report")
            )

        with guard.watch():
            crew_for(agent_for(script, helper), TASK).kickoff()


STARTS = {
    "text mode": lambda script: crew_for(agent_for(script, native=False), TASK).kickoff(),
    "kickoff_async": lambda script: asyncio.run(crew_for(agent_for(script), TASK).kickoff_async()),
    "akickoff": lambda script: asyncio.run(crew_for(agent_for(script), TASK).akickoff()),
    "an agent alone": lambda script: agent_for(script).kickoff(TASK),
}


@pytest.mark.parametrize("start", STARTS)
def test_other_ways_to_start(start):
    script = Script(*[DEPLOY] * 20)
    with pytest.raises(AgentStopped) as stop, LoopGuard().watch():
        STARTS[start](script)
    assert stop.value.decision.cause == "loop"
    assert len(script.ran) <= 5


def test_a_coworker_is_stopped_and_its_manager_is_told():
    request = {"task": TASK, "context": "None", "coworker": "Deployer"}
    managing = Script([("delegate_work_to_coworker", request)], "It could not be deployed.")
    working = Script(*[DEPLOY] * 15)
    manager = agent_for(managing, role="Manager", allow_delegation=True)
    task = Task(description=TASK, expected_output="A report", agent=manager)
    with LoopGuard().watch():
        Crew(agents=[manager, agent_for(working)], tasks=[task], tracing=False).kickoff()
    assert (len(working.ran), len(working.requests)) == (5, 8)
    assert managing.first_request_with("lacks the deploy scope") == 1


def test_each_task_starts_afresh():
    script = Script(*[DEPLOY] * 5, "No access.", DEPLOY, "Still none.")
    with LoopGuard().watch():
        assert crew_for(agent_for(script), TASK, "Try again.").kickoff().raw == "Still none."
    assert len(script.ran) == 6


@pytest.mark.parametrize("alone", [False, True])
def test_the_answer_forced_by_max_iter_does_not_hide_a_stop(alone):
    script = Script(*[DEPLOY] * 8, "Deployed!", "Announced!")
    agent = agent_for(script, max_iter=8)
    with pytest.raises(AgentStopped), LoopGuard().watch():
        agent.kickoff(TASK) if alone else crew_for(agent, TASK, "Announce it.").kickoff()
    assert len(script.requests) == 9


def test_arguments_that_are_not_json_count_as_malformed():
    script = Script(*[[("deploy", '{"service": ')]] * 15)
    with pytest.raises(AgentStopped) as stop, LoopGuard(max_malformed=3).watch():
        crew_for(agent_for(script), TASK).kickoff()
    assert (stop.value.decision.cause, len(script.requests)) == ("max_malformed", 3)


def test_a_loop_is_followed_through_a_summary(tmp_path):
    script = Script(*[DEPLOY] * 3, "OVERFLOW", "Deploying fails.", *[DEPLOY] * 12)
    with pytest.raises(AgentStopped), LoopGuard(step_log=tmp_path / "log.jsonl").watch():
        crew_for(agent_for(script), TASK).kickoff()
    (trace,) = logged_runs(tmp_path)
    assert [message.kind for step in trace.steps for message in step.heard] == ["summary"]
    assert len(script.ran) == 5


def test_nothing_is_guarded_after_the_block():
    with LoopGuard().watch():
        pass
    script = Script(*[DEPLOY] * 10, "I gave up.")
    assert crew_for(agent_for(script), TASK).kickoff().raw == "I gave up."
    assert len(script.ran) == 10
