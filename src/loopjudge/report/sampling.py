"""Choosing which runs a person reviews."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Literal

from loopjudge.verdict import Row

Sampling = Literal["all", "random", "stratified", "least_confident"]


def sample_ids(rows: Sequence[Row], sampling: Sampling, size: int, seed: int) -> list[str]:
    """The chosen runs, shuffled, so that a run's place says nothing about its verdict. With one
    seed, a larger sample contains a smaller one, whatever the order of `rows`."""
    ranked = sorted(rows, key=lambda row: _lot(row.id, f"choice {seed}"))
    if sampling == "least_confident":
        ranked.sort(key=lambda row: (row.confidence is None, row.confidence or 0))
    elif sampling == "stratified":
        ranked = _one_of_each_in_turn(ranked)
    return sorted((row.id for row in ranked[:size]), key=lambda id_: _lot(id_, f"order {seed}"))


def _one_of_each_in_turn(rows: list[Row]) -> list[Row]:
    by_label: dict[str | None, list[Row]] = defaultdict(list)
    for row in rows:
        by_label[row.label].append(row)
    unjudged = by_label.pop(None, [])
    return [row for turn in zip_longest(*by_label.values()) for row in turn if row] + unjudged


def _lot(run_id: str, salt: str) -> bytes:
    return hashlib.sha256(f"{salt} {run_id}".encode(errors="replace")).digest()
