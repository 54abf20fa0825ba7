"""Settings of the live Auditor: its schedule, policy and budgets."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field


class GuardSettings(BaseModel):
    audit_nominated: bool = Field(True, description="Audit when the screen nominates an episode.")
    audit_periodically: bool = Field(True, description="Audit at intervals in a long run.")
    audit_after: int = Field(30, ge=0, description="Turns before periodic audits begin.")
    audit_interval_min: int = Field(
        5, ge=1, description="Turns between periodic audits when suspicion is highest."
    )
    audit_interval_max: int = Field(15, ge=1, description="The same, when there is no suspicion.")
    benign_cycles: int = Field(
        10, ge=1, description="Cycles for which a model's benign verdict holds. It then doubles."
    )

    stop_cycles: int | None = Field(
        None, ge=2, description="The cycle that stops a doom loop. Unset, `min_cycles` + 3."
    )
    suspected_warn_cycles: int | None = Field(
        None, ge=2, description="A suspected loop's second warning. Unset, 2 x `min_cycles`."
    )
    suspected_stop_cycles: int | None = Field(
        None, ge=2, description="The cycle that stops a suspected loop. Unset, 4 x `min_cycles`."
    )
    refuse_repeats: bool = Field(
        False, description="Refuse an exact repeat of a query from the first repeat."
    )
    progress_direction: Literal["either", "up", "down"] = Field(
        "either", description="Which way the caller's progress number must go to count as moving."
    )
    on_drift: Literal["advise", "warn", "stop"] = Field(
        "advise", description="What drift or abandonment leads to. `stop` warns first."
    )
    on_trip: Literal["return", "log", "raise"] = Field(
        "return", description="Return decisions, only log them, or raise `AgentStopped` on a stop."
    )
    step_log: Path | None = Field(None, description="A file to append steps and decisions to.")

    max_steps: int | None = Field(None, ge=1, description="Budget: steps in the run.")
    max_tokens: int | None = Field(None, ge=1, description="Budget: the agent's tokens.")
    max_cost: float | None = Field(None, gt=0, description="Budget: the agent's cost, USD.")
    max_seconds: float | None = Field(None, gt=0, description="Budget: wall clock.")
    max_malformed: int | None = Field(
        None, ge=1, description="Budget: malformed responses in a row."
    )
    max_depth: int | None = Field(None, ge=0, description="Budget: the deepest sub-agent allowed.")
    token_price: float | None = Field(
        None, ge=0, description="USD for a million of the agent's tokens, where no cost is given."
    )

    judge_deadline: float = Field(
        10, gt=0, description="Seconds that a live audit may take before the rules decide."
    )
    judge_cooldown: float = Field(
        60, ge=0, description="Seconds for which a model that failed is not called again."
    )
    judge_background: bool = Field(False, description="Never make the agent wait for the model.")
    confirm_model: str | None = Field(
        None, description="A second model that must agree before a loop is stopped."
    )
    confirm_api_base: str | None = Field(None, description="Its endpoint. Unset, `api_base`.")
