"""A small table held as text, and the words in its column names."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from loopjudge.agreement.vocabulary import cell_text
from loopjudge.errors import InputError, UsageError
from loopjudge.files.tables import read_records
from loopjudge.safe_text import excerpt

_WORD = re.compile(r"[^\W\d_]+|\d+")
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])")


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, list[str]]

    @classmethod
    def read(cls, path: Path) -> Self:
        records = [dict(_cells(record)) for record in read_records(path)]
        records = [record for record in records if any(record.values())]
        if not records:
            raise InputError(f"{path}: has no rows")
        names = dict.fromkeys(name for record in records for name in record)
        return cls(path, {name: [record.get(name, "") for record in records] for name in names})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def cells(self, name: str | None) -> list[str]:
        """Blanks for a column that is not there."""
        return [""] * len(self) if name is None else self.columns[name]

    def filled(self, name: str) -> list[str]:
        return [cell for cell in self.columns[name] if cell]

    def find(self, *wanted: str) -> str | None:
        """The column with the first of these names, however it is spelled."""
        keys = {name_key(name): name for name in reversed(self.columns)}
        return next((keys[name_key(name)] for name in wanted if name_key(name) in keys), None)

    def named(self, wanted: str, flag: str) -> str:
        found = wanted if wanted in self.columns else self.find(wanted)
        if found is None:
            raise UsageError(
                f"{self.path}: {flag} names '{wanted}', but the columns are {quoted(self.columns)}"
            )
        return found


def name_words(name: str) -> list[str]:
    return _WORD.findall(_CAMEL_JOINT.sub(" ", name).casefold())


def name_key(name: str) -> str:
    return "".join(name_words(name))


def quoted(texts: Sequence[str] | Mapping[str, Any], limit: int = 12) -> str:
    shown = [f"'{excerpt(text, 40)}'" for text in list(texts)[:limit]]
    return ", ".join(shown) + (f" and {len(texts) - limit} more" if len(texts) > limit else "")


def _cells(record: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """JSON often nests several people's labels under one key, so one level is opened."""
    for name, value in record.items():
        if isinstance(value, list):
            value = dict(enumerate(value, start=1))
        if not isinstance(value, dict):
            yield str(name), cell_text(value)
            continue
        for key, inner in value.items():
            if not isinstance(inner, dict | list):
                yield f"{name}.{key}", cell_text(inner)
