"""`--fail-on`: which labels and findings fail a build."""

import difflib
from collections import Counter

from loopjudge.errors import UsageError
from loopjudge.report.wording import counted
from loopjudge.verdict import FINDING_KINDS, LABELS, Row

_NAMES = ("loop", *LABELS, *FINDING_KINDS)


class Gate:
    def __init__(self, lists: list[str]) -> None:
        """Each item is a comma-separated list of names."""
        self._names = {_known(name) for text in lists for name in _split(text)}
        self._matches: Counter[str] = Counter()

    def check(self, row: Row) -> None:
        present = {row.label, *(finding.kind for finding in row.findings)}
        self._matches.update(
            n for n in self._names if n in present or (n == "loop" and row.is_loop)
        )

    @property
    def failure(self) -> str | None:
        found = [
            f"{name} in {counted(runs, 'run')}" for name, runs in sorted(self._matches.items())
        ]
        return f"--fail-on matched: {', '.join(found)}" if found else None


def _split(text: str) -> list[str]:
    # An empty list is an error: from an unset variable, it would be a gate that never fails.
    return [name.strip() for name in text.split(",") if name.strip()] or [""]


def _known(spelling: str) -> str:
    name = spelling.lower().replace("-", "_")
    if name in _NAMES:
        return name
    close = difflib.get_close_matches(name, _NAMES, n=1)
    hint = f" (did you mean '{close[0]}'?)" if close else ""
    raise UsageError(f"--fail-on: unknown name '{spelling}'{hint}. It takes {', '.join(_NAMES)}")
