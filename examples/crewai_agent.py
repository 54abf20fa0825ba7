"""A CrewAI agent that keeps making one failing call. It needs no key and no network."""

import os

os.environ["CREWAI_DISABLE_TELEMETRY"] = "true"
os.environ["CREWAI_DISABLE_VERSION_CHECK"] = "true"
os.environ["CREWAI_TRACING_ENABLED"] = "false"

from crewai import Agent, BaseLLM, Crew, Task
from crewai.tools import tool

from loopjudge import AgentStopped
from loopjudge.integrations.crewai import LoopGuard

attempts = []


@tool
def deploy(service: str) -> str:
    """Deploy a service."""
    attempts.append(service)
    return "Error: permission denied: the token lacks the deploy scope"


class StubbornLLM(BaseLLM):
    def supports_function_calling(self):
        return True

    def call(self, messages, *args, **options):
        call = {"name": "deploy", "arguments": '{"service": "billing"}'}
        return [{"id": str(len(messages)), "function": call}]


llm = StubbornLLM(model="scripted")
agent = Agent(role="Deployer", goal="Ship it", backstory="Persistent", llm=llm, tools=[deploy])
task = Task(description="Deploy the billing service.", expected_output="A report", agent=agent)
try:
    with LoopGuard().watch():
        Crew(agents=[agent], tasks=[task]).kickoff()
except AgentStopped as stop:
    print(f"The tool ran {len(attempts)} times.\n\n{stop}")
