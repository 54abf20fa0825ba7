"""Tell an AI agent that is stuck from one that only looks stuck."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from loopjudge.api import audit
    from loopjudge.config import Settings
    from loopjudge.errors import LoopjudgeError
    from loopjudge.guard.auditor import Auditor
    from loopjudge.guard.decision import AgentStopped, Decision
    from loopjudge.trace import Message, Step, Trace
    from loopjudge.verdict import Row, Verdict

__all__ = [
    "AgentStopped",
    "Auditor",
    "Decision",
    "LoopjudgeError",
    "Message",
    "Row",
    "Settings",
    "Step",
    "Trace",
    "Verdict",
    "audit",
]

# Names load on first use, which keeps the hook and the command line quick to start.
_HOMES = {
    "AgentStopped": "guard.decision",
    "Auditor": "guard.auditor",
    "Decision": "guard.decision",
    "LoopjudgeError": "errors",
    "Message": "trace",
    "Row": "verdict",
    "Settings": "config",
    "Step": "trace",
    "Trace": "trace",
    "Verdict": "verdict",
    "audit": "api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'loopjudge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"loopjudge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
