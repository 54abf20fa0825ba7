"""Where the work of sub-agents goes."""

from collections.abc import Iterable
from dataclasses import replace

from loopjudge.trace import Message, Trace


def with_subagents(parent: Trace, subagents: Iterable[Trace]) -> Trace:
    """Each follows the parent's last step as a task of its own, so no two agents interleave."""
    for number, subagent in enumerate(subagents, 1):
        if not parent.steps:
            parent.steps, parent.task = subagent.steps, subagent.task or parent.task
        elif subagent.steps:
            opening, *rest = (
                replace(step, group=f"agent-{number}-{step.group}") if step.group else step
                for step in subagent.steps
            )
            heard = (Message("request", subagent.task), *opening.heard)
            parent.steps += [replace(opening, heard=heard), *rest]
        parent.warnings += [new for new in subagent.warnings if new not in parent.warnings]
    return parent
