"""One thin module a framework. Each has a `LoopGuard`, which gives every run its own Auditor."""

from loopjudge.integrations._run import current_auditor, report_blocked

__all__ = ["current_auditor", "report_blocked"]
