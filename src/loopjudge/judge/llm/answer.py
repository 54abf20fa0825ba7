"""What the model is asked to return. Fields are in the order in which it should think."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationInfo

from loopjudge.safe_text import excerpt
from loopjudge.verdict import ChangeStatus, Label


def _existing_step(number: int, info: ValidationInfo) -> int:
    step_count = (info.context or {})["step_count"]
    if not 1 <= number <= step_count:
        raise ValueError(f"step {number} does not exist; the steps are 1 to {step_count}")
    return number


def _as_percent(value: object) -> object:
    if isinstance(value, float) and 0 <= value <= 100:
        return round(value * 100 if value <= 1 else value)
    return value


# The bounds in `json_schema_extra` stop a small model rambling. Where a server does not enforce
# them, a longer answer is still accepted: it is not worth a second request.
_Tidy = Annotated[str, AfterValidator(lambda text: excerpt(text, 600))]
Phrase = Annotated[_Tidy, Field(json_schema_extra={"maxLength": 160})]
Sentence = Annotated[_Tidy, Field(json_schema_extra={"maxLength": 260})]
Percent = Annotated[int, Field(ge=0, le=100), BeforeValidator(_as_percent)]
STEP_MARK = "is_step"
"""Where the schema of one request gets the run's own range of steps."""
StepNumber = Annotated[
    int, Field(json_schema_extra={STEP_MARK: True}), AfterValidator(_existing_step)
]


class Recount(BaseModel):
    start_step: StepNumber
    ends: list[StepNumber] = Field(min_length=1, json_schema_extra={"maxItems": 60})


class Fact(BaseModel):
    step: StepNumber
    fact: Phrase


class ChangeAnswer(BaseModel):
    note: Phrase = ""
    steps: list[StepNumber] = Field([], json_schema_extra={"maxItems": 4})
    status: ChangeStatus


class Account(BaseModel):
    outcome: Phrase
    cycles: Recount | None = None
    feedback: Phrase
    knew: list[Fact] = Field([], json_schema_extra={"maxItems": 3})
    stopping_condition: Phrase | None = None
    progress_measure: Phrase
    inputs: ChangeAnswer
    environment: ChangeAnswer
    information: ChangeAnswer
    strategy: ChangeAnswer
    reason: Sentence
    label: Label
    confidence_percent: Percent
    recovered: bool = False
    advice: Sentence


class OtherAccount(Account):
    cycles: Recount


class Focus(BaseModel):
    evidence: Sentence
    step: StepNumber | None = None
    status: Literal["on_task", "drift", "abandonment"]
    confidence_percent: Percent


class Answer(BaseModel):
    candidates: dict[str, Account] = {}
    other_episodes: list[OtherAccount] = Field([], json_schema_extra={"maxItems": 2})
    focus: Focus | None = None
    summary: Sentence
    confidence_percent: Percent
