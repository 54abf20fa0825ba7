"""Settings of the LLM judge and its cache."""

from typing import Literal

from pydantic import BaseModel, Field, field_validator

Mode = Literal["json_schema", "tools", "json", "md_json"]


class JudgeSettings(BaseModel):
    model: str | None = Field(None, description="Any litellm model name. Unset, the rules judge.")
    api_base: str | None = Field(None, description="The model's endpoint.")
    mode: Mode | None = Field(
        None, description="How structured output is asked for. Unset, by what the model supports."
    )
    prompt: str | None = Field(
        None, description="A prompt file to use in place of the bundled one."
    )
    examples: str | None = Field(None, description="A file of few-shot examples for the judge.")
    evidence_tokens: int = Field(8000, ge=300, description="The token budget for the evidence.")
    judge_all: bool = Field(False, description="Send even short, clean runs to the model.")
    judge_max_cost: float | None = Field(
        None, ge=0, description="Cap on the judge's spending, USD."
    )
    judge_timeout: float = Field(180, gt=0, description="Seconds to wait for one model request.")
    judge_retries: int = Field(
        3, ge=0, le=10, description="Retries after a timeout, a rate limit or a server error."
    )
    judge_max_tokens: int | None = Field(
        None, ge=1, description="A limit on the length of an answer. Unset, the provider's."
    )
    input_price: float | None = Field(None, ge=0, description="USD for a million input tokens.")
    output_price: float | None = Field(None, ge=0, description="USD for a million output tokens.")
    cache: bool = Field(True, description="Keep the model's answers on disk.")
    refresh: bool = Field(False, description="Ask again, and replace cached answers.")

    @field_validator("mode", mode="before")
    @classmethod
    def _spell_mode(cls, mode: object) -> object:
        """instructor's own docs write its modes in capitals."""
        return mode.lower().replace("-", "_") if isinstance(mode, str) else mode
