"""Settings of the drift and abandonment findings."""

from typing import Literal

from pydantic import BaseModel, Field


class DriftSettings(BaseModel):
    similarity: Literal["lexical", "embeddings", "judge", "off"] = Field(
        "lexical", description="How steps are compared with the task, for drift and abandonment."
    )
    drift_steps: int = Field(
        6, ge=2, description="The fewest distinct steps away from the task that make drift."
    )
    drift_threshold: float | None = Field(
        None,
        gt=0,
        lt=1,
        description="Drift is similarity below this share of its earlier level. Unset, 0.35.",
    )
    embedding_model: str = Field(
        "Xenova/all-MiniLM-L6-v2",
        description="A Hugging Face name, or a folder, with `tokenizer.json` and `model.onnx`.",
    )
