"""A Claude Agent SDK agent that keeps making one failing call. It needs no key and no network."""

import asyncio
import os
import tempfile

from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, tool
from scripted_claude import offline_claude

from loopjudge import AgentStopped
from loopjudge.integrations.claude_agent_sdk import LoopGuard

attempts = []


@tool("deploy", "Deploy a service.", {"service": str})
async def deploy(args):
    attempts.append(args["service"])
    text = "Error: permission denied: the token lacks the deploy scope"
    return {"content": [{"type": "text", "text": text}], "is_error": True}


def stubborn(request):
    return [("mcp__ops__deploy", {"service": "billing"})]


async def main(folder):
    options = ClaudeAgentOptions(
        cwd=folder,
        mcp_servers={"ops": create_sdk_mcp_server("ops", tools=[deploy])},
        allowed_tools=["mcp__ops__deploy"],
        permission_mode="default",
    )
    try:
        async for _ in LoopGuard().query(prompt="Deploy the billing service.", options=options):
            pass
    except AgentStopped as stop:
        print(f"The tool ran {len(attempts)} times.\n\n{stop}")


with tempfile.TemporaryDirectory() as home, offline_claude(stubborn, home) as environment:
    os.environ.clear()  # so that your own key and settings are not used
    os.environ.update(environment)
    asyncio.run(main(home))
