"""Solved runs, untouched and with their second half taken from a run on another task."""

import zlib
from dataclasses import dataclass, replace

from loopjudge.trace import Trace


@dataclass(frozen=True)
class Splice:
    trace: Trace
    first_foreign_step: int


def splices(traces: list[Trace], *, same_repository: bool | None = None) -> list[Splice]:
    """One for each run that has a donor among `traces`, by default from any repository."""
    made = []
    for host in traces:
        donors = [
            other
            for other in traces
            if other.task != host.task
            and same_repository in (None, _repository(other) == _repository(host))
        ]
        if donors:
            donor = min(donors, key=lambda other: zlib.crc32(f"{other.id} {host.id}".encode()))
            kept = host.steps[: len(host.steps) // 2]
            steps = kept + donor.steps[len(donor.steps) // 2 :]
            made.append(Splice(replace(host, steps=steps), len(kept) + 1))
    return made


def _repository(trace: Trace) -> str:
    """SWE-bench ids are `owner__name-number`. Any other run has a workspace of its own."""
    return trace.id.rpartition("-")[0] if "__" in trace.id else trace.id
