"""Settings of the LLM judge and its cache."""

from pydantic import BaseModel, Field


class JudgeSettings(BaseModel):
    model: str | None = Field(None, description="Any litellm model name. Unset, the rules judge.")
    api_base: str | None = Field(None, description="The model's endpoint.")
    mode: str | None = Field(None, description="The instructor mode. Unset, chosen by the model.")
    prompt: str | None = Field(
        None, description="A prompt file to use in place of the bundled one."
    )
    examples: str | None = Field(None, description="A file of few-shot examples for the judge.")
    evidence_tokens: int = Field(4000, ge=300, description="The token budget for the evidence.")
    judge_all: bool = Field(False, description="Send even short, clean runs to the model.")
    judge_max_cost: float | None = Field(
        None, ge=0, description="Cap on the judge's spending, USD."
    )
    input_price: float | None = Field(None, ge=0, description="USD for a million input tokens.")
    output_price: float | None = Field(None, ge=0, description="USD for a million output tokens.")
    cache: bool = Field(True, description="Keep the model's answers on disk.")
    refresh: bool = Field(False, description="Ask again, and replace cached answers.")
