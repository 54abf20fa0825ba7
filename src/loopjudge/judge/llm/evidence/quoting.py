"""Turning trace text into a quotation that cannot pose as anything else."""

import re
from typing import Any

from loopjudge.safe_text import clip, printable

# The fence's own tags, and the markers with which chat templates separate speakers.
_TAG = re.compile(r"<(?=[|｜]|/?(?i:evidence|example|s>|start_of_turn|end_of_turn))")
_INSTRUCTION = re.compile(r"\[(?=/?(?i:INST)\])")
_DEEPEST = 8


def flatten(text: str, limit: int) -> str:
    """At most about `limit` characters of masked text, on one line, with no quotation marks."""
    lines = clip(text, limit * 3).splitlines()
    line = "\\n".join(filter(None, map(" ".join, map(str.split, lines))))
    line = printable(line).replace("«", "‹").replace("»", "›")
    return _INSTRUCTION.sub(_escaped, _TAG.sub(_escaped, line))


def _escaped(match: re.Match[str]) -> str:
    return match[0] + "\\"


def quote(flat: str, width: int) -> str:
    return f"«{clip(flat, width)}»"


def spell_args(args: Any) -> str:
    """Like JSON, but with strings unescaped: shorter, and secrets keep their shapes."""
    if args is None or isinstance(args, str):
        return args or ""
    text = spell_value(args)
    return text[1:-1] if isinstance(args, dict) else text


def spell_value(value: Any, depth: int = 0) -> str:
    if isinstance(value, str):
        return f'"{value}"'
    if not isinstance(value, dict | list | tuple):
        return str(value)
    if depth == _DEEPEST:
        return "…"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{k}={spell_value(v, depth + 1)}" for k, v in value.items()) + "}"
    return "[" + ", ".join(spell_value(item, depth + 1) for item in value) + "]"
