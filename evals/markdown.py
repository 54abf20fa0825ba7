"""Figures as Markdown."""

from collections.abc import Iterable, Mapping, Sequence

from loopjudge.safe_text import printable

MISSING = "-"


def section(title: str, rows: Iterable[Mapping[str, object]], note: str = "") -> str:
    """A heading, a table whose columns are the rows' keys, and a note."""
    rows = list(rows)
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines: list[Sequence[object]] = [columns, ["---"] * len(columns)]
    lines += [[row.get(column) for column in columns] for row in rows]
    table = "\n".join("| " + " | ".join(map(_cell, line)) + " |" for line in lines)
    return "\n\n".join(filter(None, [f"## {title}", table if rows else "None.", note])) + "\n"


def figure(value: float | None, bounds: tuple[float, float] | None = None) -> str:
    if value is None:
        return MISSING
    return f"{value:.2f}" + (f" ({bounds[0]:.2f}-{bounds[1]:.2f})" if bounds else "")


def share(part: int, whole: int) -> str:
    return f"{part}/{whole} ({part / whole:.1%})" if whole else MISSING


def count(flags: Iterable[object]) -> str:
    """How many of them are true, out of all."""
    values = [bool(flag) for flag in flags]
    return share(sum(values), len(values))


def _cell(value: object) -> str:
    return printable(MISSING if value is None else str(value), one_line=True).replace("|", "\\|")
