"""Settings of the drift and abandonment findings."""

from typing import Literal

from pydantic import BaseModel, Field


class DriftSettings(BaseModel):
    similarity: Literal["lexical", "embeddings", "judge", "off"] = Field(
        "lexical", description="How steps are compared with the task, for drift and abandonment."
    )
