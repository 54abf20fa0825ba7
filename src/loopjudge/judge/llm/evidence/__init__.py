"""The run as the model sees it: masked, fenced, and within a token budget."""

from loopjudge.judge.llm.evidence.render import LETTERS, render_evidence
from loopjudge.judge.llm.evidence.selection import chants, repeated_steps
from loopjudge.judge.llm.evidence.timeline import spell_duration

__all__ = ["LETTERS", "chants", "render_evidence", "repeated_steps", "spell_duration"]
