"""Replays runs through other projects' detectors. It runs in their environment, without loopjudge.

It first prints the installed peers' versions, then answers each line of JSON on its input with
one line: `{"function", "task", "steps"}` gives that function's value.
"""

import bisect
import functools
import importlib.metadata
import json
import os
import sys
import tempfile
import time
import uuid
from collections.abc import Iterable, Iterator
from typing import Any

Steps = list[dict[str, Any]]

PACKAGES = {
    "openhands": "openhands-sdk",
    "deepeval": "deepeval",
    "agent_patrol": "agent-patrol",
    "loopguard": "loopguard",
}
# No telemetry, no downloads and no .env files.
OFFLINE = {
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "DEEPEVAL_DISABLE_DOTENV": "1",
    "DEEPEVAL_FILE_SYSTEM": "READ_ONLY",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",
    "OPENHANDS_SUPPRESS_BANNER": "1",
    "LOG_AUTO_CONFIG": "false",
}


def agent_patrol(task: str, steps: Steps) -> int | None:
    """A cycle, an oscillation or a stall. Drift and abandonment are not claims of a loop."""
    from agent_patrol import Pathology, PatrolMonitor

    loops = {Pathology.FUTILE_CYCLE, Pathology.OSCILLATION, Pathology.STALL}
    monitor = PatrolMonitor(task_description=task)
    return _first(monitor.observe(*pair).pathology in loops for pair in _patrol_inputs(steps))


def agent_patrol_seconds(task: str, steps: Steps) -> float:
    """The CPU time in `observe` alone, over every step."""
    from agent_patrol import PatrolMonitor

    monitor, inputs = PatrolMonitor(task_description=task), _patrol_inputs(steps)
    started = time.process_time()
    for pair in inputs:
        monitor.observe(*pair)
    return time.process_time() - started


def loopguard(task: str, steps: Steps) -> int | None:
    """A replay is instant, so its 60 s window covers the whole run, which is harsher than live."""
    from loopguard import LoopDetectedError
    from loopguard import loopguard as guarded

    call = guarded(lambda tool, args: None)
    for number, step in enumerate(steps, 1):
        try:
            call(step["tool"], _text(step["args"]))
        except LoopDetectedError:
            return number
    return None


def deepeval(task: str, steps: Steps) -> int | None:
    """The shortest prefix that fails. The score never rises as a run grows, so bisection is exact.
    The threshold is 0.7, since six identical calls pass the default of 0.5."""
    from deepeval.metrics import AgentLoopDetectionMetric
    from deepeval.test_case import LLMTestCase

    metric = AgentLoopDetectionMetric(threshold=0.7, async_mode=False)
    spans = []
    for step in steps:
        spans.append({"type": "llm", "name": "model", "output": step["thought"]})
        spans.append({"type": "tool", "name": step["tool"], "input": step["args"]})

    def fails(length: int) -> bool:
        case = LLMTestCase(input=task or "task", actual_output="replay")
        # This is where deepeval's own tracer puts the trace.
        case._trace_dict = {"type": "agent", "name": "run", "children": spans[: 2 * length]}
        metric.measure(case, _show_indicator=False)
        return not metric.is_successful()

    if not steps or not fails(len(steps)):
        return None
    return bisect.bisect_left(range(len(steps)), True, lo=1, key=fails)


def openhands(task: str, steps: Steps) -> int | None:
    """StuckDetector on a real conversation state. It compares thoughts too, so leaving them out
    gives it its best chance."""
    from openhands.sdk.conversation.state import ConversationState
    from openhands.sdk.conversation.stuck_detector import StuckDetector
    from openhands.sdk.event import ActionEvent, ObservationEvent
    from openhands.sdk.io import InMemoryFileStore
    from openhands.sdk.llm import MessageToolCall
    from openhands.sdk.workspace import LocalWorkspace

    agent, action_type, observation_type = _openhands_parts()
    workspace = LocalWorkspace(working_dir=tempfile.gettempdir())
    state = ConversationState.create(
        id=uuid.uuid4(), agent=agent, workspace=workspace, file_store=InMemoryFileStore()
    )
    detector = StuckDetector(state)

    def flags() -> Iterator[bool]:
        for number, step in enumerate(steps):
            tool, args, call_id = step["tool"], _text(step["args"]), f"call-{number}"
            names = {"tool_name": tool, "tool_call_id": call_id}
            call = MessageToolCall(id=call_id, name=tool, arguments=args, origin="completion")
            action = ActionEvent(
                thought=[],
                action=action_type(arguments=args),
                tool_call=call,
                llm_response_id=call_id,
                **names,
            )
            seen = observation_type.from_text(_text(step["result"]), is_error=bool(step["error"]))
            state.append_event(action)
            state.append_event(ObservationEvent(observation=seen, action_id=action.id, **names))
            yield detector.is_stuck()

    return _first(flags())


@functools.cache
def _openhands_parts() -> tuple[Any, Any, Any]:
    """Built once, because the SDK keeps a registry of these subclasses."""
    import logging

    from openhands.sdk import Action, Agent, Observation
    from openhands.sdk.testing import TestLLM

    logging.getLogger("openhands").setLevel(logging.ERROR)

    def subclass(name: str, base: type, **annotations: type) -> type:
        return type(name, (base,), {"__module__": __name__, "__annotations__": annotations})

    agent = Agent(llm=TestLLM.from_messages([]), tools=[])
    action = subclass("ReplayAction", Action, arguments=str)
    return agent, action, subclass("ReplayObservation", Observation)


def _patrol_inputs(steps: Steps) -> list[tuple[str, str]]:
    return [(f"{step['tool']} {_text(step['args'])}", _text(step["result"])) for step in steps]


def _first(flags: Iterable[bool]) -> int | None:
    return next((number for number, flag in enumerate(flags, 1) if flag), None)


def _text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def main() -> None:
    for name in [name for name in os.environ if name.startswith(("OTEL_", "LMNR_"))]:
        del os.environ[name]  # OpenHands exports traces when one of these is set
    os.environ.update(OFFLINE)
    answers, sys.stdout = sys.stdout, sys.stderr  # whatever a peer prints is not an answer
    installed = {d.name.replace("_", "-"): d.version for d in importlib.metadata.distributions()}
    versions = {peer: installed[name] for peer, name in PACKAGES.items() if name in installed}
    print(json.dumps(versions), file=answers, flush=True)
    for request in map(json.loads, sys.stdin):
        value = globals()[request["function"]](request["task"], request["steps"])
        print(json.dumps(value), file=answers, flush=True)


if __name__ == "__main__":
    main()
