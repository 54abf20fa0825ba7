"""Tables saved as one JSON object: keyed by row, or by column as pandas writes them."""

from collections.abc import Iterable
from typing import Any

Rows = list[dict[str, Any]]


def keyed_rows(document: dict[str, Any]) -> Rows | None:
    """Keys that all hold a digit are taken for the ids of rows, and not the names of fields."""
    values = list(document.values())
    if document.keys() == {"columns", "index", "data"}:
        return _split_rows(document["columns"], document["data"])
    same_kind = len(values) > 1 and len(set(map(type, values))) == 1
    if same_kind and _are_ids(document):
        return _by_row(document)
    if not values or not all(_has_the_keys_of(value, values[0]) for value in values):
        return None
    if _are_ids(values[0]):
        return _by_column(document, values[0])
    # Two objects of one shape may be a run's input and its output.
    return _by_row(document) if len(values) > 2 else None


def _are_ids(keys: Iterable[str]) -> bool:
    return all(any(map(str.isdigit, key)) for key in keys)


def _has_the_keys_of(value: Any, first: Any) -> bool:
    return isinstance(value, dict) and bool(value) and value.keys() == first.keys()


def _by_row(document: dict[str, Any]) -> Rows:
    return [
        {"id": key} | (value if isinstance(value, dict) else {"value": value})
        for key, value in document.items()
    ]


def _by_column(document: dict[str, Any], index: Iterable[str]) -> Rows:
    # An index that only counts the rows is no id: the next file has the same one.
    return [
        ({} if key.isdigit() else {"id": key})
        | {name: column[key] for name, column in document.items()}
        for key in index
    ]


def _split_rows(names: Any, rows: Any) -> Rows | None:
    if not isinstance(names, list) or not isinstance(rows, list):
        return None
    if not all(isinstance(row, list) and len(row) == len(names) for row in rows):
        return None
    return [dict(zip(map(str, names), row, strict=True)) for row in rows]
