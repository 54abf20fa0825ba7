"""The settings model, its sensitivity presets, and its error messages."""

import difflib
from collections.abc import Mapping
from typing import Any, Self

from pydantic import ConfigDict, ValidationError, model_validator

from loopjudge.config.drift import DriftSettings
from loopjudge.config.guard import GuardSettings
from loopjudge.config.judge import JudgeSettings
from loopjudge.config.screen import ScreenSettings
from loopjudge.errors import UsageError


def _lines(ask: float, warn: float, stop: float) -> dict[str, float]:
    return {"ask_probability": ask, "warn_probability": warn, "stop_probability": stop}


PRESETS: dict[str, dict[str, Any]] = {
    "low": {"min_cycles": 8, "stall_steps": 16} | _lines(0.2, 0.65, 0.95),
    "medium": {},
    "high": {"min_cycles": 4, "stall_steps": 6} | _lines(0.05, 0.35, 0.75),
}


class Settings(DriftSettings, GuardSettings, JudgeSettings, ScreenSettings):
    """Every setting. `Settings(...)` reads neither files nor the environment."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        if isinstance(values, dict):
            return PRESETS.get(str(values.get("sensitivity")), {}) | values
        return values

    @classmethod
    def parse(cls, values: Mapping[str, Any], origins: Mapping[str, str] | None = None) -> Self:
        """Validate `values`, or raise a UsageError that names the key and where it was set."""
        try:
            return cls.model_validate(dict(values))
        except ValidationError as error:
            problems = [_describe(problem, origins or {}) for problem in error.errors()]
            raise UsageError("; ".join(problems)) from None


def _describe(problem: Mapping[str, Any], origins: Mapping[str, str]) -> str:
    message = problem["msg"].removeprefix("Value error, ")
    if not problem["loc"]:
        return f"settings: {message}"
    key = str(problem["loc"][0])
    where = f" in {origins[key]}" if key in origins else ""
    if problem["type"] != "extra_forbidden":
        return f"setting '{key}'{where}: {message}"
    close = difflib.get_close_matches(key, Settings.model_fields, n=1)
    return f"unknown setting '{key}'{where}" + (f" (did you mean '{close[0]}'?)" if close else "")
