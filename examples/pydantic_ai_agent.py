"""A Pydantic AI agent that keeps making one failing call. It needs no key and no network."""

from pydantic_ai import Agent, ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from loopjudge import AgentStopped
from loopjudge.integrations.pydantic_ai import LoopGuard

attempts = []


def deploy(service: str) -> str:
    """Deploy a service."""
    attempts.append(service)
    return "Error: permission denied: the token lacks the deploy scope"


def stubborn(messages, info):
    return ModelResponse([ToolCallPart("deploy", {"service": "billing"})])


agent = Agent(FunctionModel(stubborn), tools=[deploy], capabilities=[LoopGuard()])
try:
    agent.run_sync("Deploy the billing service.")
except AgentStopped as stop:
    print(f"The tool ran {len(attempts)} times.\n\n{stop}")
