"""Text out of a file."""

from pathlib import Path

from loopjudge.errors import InputError


def read_text(path: Path) -> str:
    """The whole file as text, or an InputError that names the cause."""
    try:
        return path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path}: {error}") from None
