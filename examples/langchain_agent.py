"""A LangChain agent that keeps making one failing call. It needs no key and no network."""

import itertools
import os

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from loopjudge import AgentStopped
from loopjudge.integrations.langchain import LoopGuard

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
attempts = []


def deploy(service: str) -> str:
    """Deploy a service."""
    attempts.append(service)
    return "Error: permission denied: the token lacks the deploy scope"


class StubbornModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


calls = (
    {"id": str(n), "name": "deploy", "args": {"service": "billing"}} for n in itertools.count()
)
model = StubbornModel(messages=(AIMessage("", tool_calls=[call]) for call in calls))

agent = create_agent(model, [deploy], middleware=[LoopGuard()])
try:
    agent.invoke({"messages": "Deploy the billing service."})
except AgentStopped as stop:
    print(f"The tool ran {len(attempts)} times.\n\n{stop}")
