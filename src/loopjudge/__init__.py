"""Tell an AI agent that is stuck from one that only looks stuck."""

import importlib
from typing import Any

# Names load on first use, which keeps the hook and the command line quick to start.
_HOMES = {
    "Auditor": "guard.auditor",
    "Decision": "guard.decision",
    "LoopjudgeError": "errors",
    "Row": "verdict",
    "Settings": "config",
    "Step": "trace",
    "Trace": "trace",
    "Verdict": "verdict",
    "audit": "api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'loopjudge' has no attribute {name!r}")
    return getattr(importlib.import_module(f"loopjudge.{_HOMES[name]}"), name)
