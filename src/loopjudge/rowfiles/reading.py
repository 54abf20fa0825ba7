"""Reading label files."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from loopjudge.errors import InputError
from loopjudge.files.tables import read_records
from loopjudge.rowfiles.cells import from_cells, is_flat
from loopjudge.safe_text import excerpt
from loopjudge.verdict import ROW_SCHEMA, Row


def read_rows(path: str | os.PathLike[str]) -> Iterator[Row]:
    """The rows of a JSONL, CSV or Parquet file from `label` or `audit --json`, one at a time."""
    for number, record in enumerate(read_records(Path(path)), 1):
        try:
            yield _parse(record)
        except ValidationError as error:
            problem = error.errors()[0]
            field = excerpt(".".join(map(str, problem["loc"])))
            raise InputError(f"{path}: row {number}: {field}: {problem['msg']}") from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: row {number}: {error}") from None


def _parse(record: dict[str, Any]) -> Row:
    schema = str(record.get("schema", ROW_SCHEMA))
    if schema.isdecimal() and int(schema) > ROW_SCHEMA:
        raise ValueError(
            f"its format is version {schema}, and this loopjudge reads up to {ROW_SCHEMA}: "
            "upgrade loopjudge"
        )
    for name in ("id", "label"):
        if name not in record:
            raise ValueError(f"no '{name}' field, so this is not the output of `loopjudge label`")
    values = from_cells(record) if is_flat(record) else record
    if isinstance(values.get("id"), int):
        values = values | {"id": str(values["id"])}
    return Row.model_validate(values)
