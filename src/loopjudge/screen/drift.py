"""Drift from the task, and abandonment of it for another."""

import re
from collections.abc import Mapping

from loopjudge.config import Settings
from loopjudge.trace import Step
from loopjudge.verdict import Finding

WINDOW = 10


def find_drift(task: str, steps: Mapping[int, Step], settings: Settings) -> list[Finding]:
    """Report when the latest steps share no word with the task."""
    if settings.similarity == "off" or len(steps) < 2 * WINDOW:
        return []
    for step in steps.values():
        task = next((m.text for m in step.heard if m.kind == "request"), task)
    latest = list(steps)[-WINDOW:]
    wanted = _words(task)
    if not wanted or any(wanted & _words(f"{steps[n].reasoning} {steps[n].args}") for n in latest):
        return []
    evidence = f"Steps {latest[0]} to {latest[-1]} share no word with the task."
    action = "Restate the task to the agent."
    return [Finding(kind="drift", confidence=0.5, step=latest[0], evidence=evidence, action=action)]


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w{4,}", text[:2000].lower()))
