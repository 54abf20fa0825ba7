"""An OpenAI Agents SDK agent that keeps making one failing call. It needs no key or network."""

from agents import Agent, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, function_call

from loopjudge import AgentStopped
from loopjudge.integrations.openai_agents import LoopGuard

set_tracing_disabled(True)
attempts = []


@function_tool
def deploy(service: str) -> str:
    """Deploy a service."""
    attempts.append(service)
    return "Error: permission denied: the token lacks the deploy scope"


turns = [[function_call("deploy", {"service": "billing"}, call_id=str(n))] for n in range(50)]
agent = Agent("deployer", model=ScriptedModel(turns), tools=[deploy])
try:
    LoopGuard().run_sync(agent, "Deploy the billing service.", max_turns=50)
except AgentStopped as stop:
    print(f"The tool ran {len(attempts)} times.\n\n{stop}")
