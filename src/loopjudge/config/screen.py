"""Settings of the screen."""

from typing import Literal

from pydantic import BaseModel, Field


class ScreenSettings(BaseModel):
    sensitivity: Literal["low", "medium", "high"] = Field(
        "medium", description="A preset for the thresholds. Keys that you set outrank it."
    )
    min_cycles: int = Field(5, ge=2, description="Fruitless cycles that make a loop.")
    ask_probability: float = Field(
        0.1, ge=0, le=1, description="From this probability of a loop, a model is asked."
    )
    warn_probability: float = Field(
        0.5,
        gt=0,
        le=1,
        description="From this one, the screen calls it a loop, and warns.",
    )
    stop_probability: float = Field(
        0.85,
        gt=0,
        le=1,
        description="From this one, the screen also refuses and stops.",
    )
    tool_cycles: dict[str, int] = Field(
        {}, description="`min_cycles` for single tools, by tool name."
    )
    exempt_tools: list[str] = Field([], description="Tools whose calls never count as cycles.")
    disabled_detectors: list[str] = Field(
        [], description="Ignore episodes that only these names describe."
    )
    stall_steps: int = Field(
        10, ge=2, description="Steps without new information or progress that make a stall."
    )
    poll_seconds: float = Field(
        3600, gt=0, description="How long polling with no visible change is left alone."
    )
    poll_count: int = Field(100, ge=2, description="The same, in polls, where there is no clock.")
