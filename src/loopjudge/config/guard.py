"""Settings of the live Auditor: its schedule, policy and budgets."""

from pydantic import BaseModel, Field


class GuardSettings(BaseModel):
    audit_after: int = Field(30, ge=0, description="Turns before periodic audits begin.")
