"""The record of everything that did not count, and why."""

from dataclasses import dataclass
from typing import Literal

Why = Literal[
    "judge_failed",
    "unknown_label",
    "conflicting_duplicate",
    "tie",
    "six_way_tie",
    "blank_label",
    "missing_id",
    "few_shot",
    "no_verdict",
    "no_label",
]


@dataclass(frozen=True)
class LeftOut:
    why: Why
    id: str
    detail: str = ""
