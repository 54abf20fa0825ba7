"""Solved runs, untouched and with their second half taken from a run on another task."""

import zlib
from dataclasses import dataclass, replace

from loopjudge.trace import Trace


@dataclass(frozen=True)
class Splice:
    trace: Trace
    first_foreign_step: int


def is_tuning(trace: Trace) -> bool:
    """Thresholds are chosen on the runs for which this holds, and reported on the rest."""
    return zlib.crc32(trace.id.encode()) % 2 == 0


def splices(traces: list[Trace], *, same_repository: bool) -> list[Splice]:
    """One for each run that has a donor among `traces`."""
    made = []
    for host in traces:
        donors = [
            other
            for other in traces
            if other.task != host.task
            and (_repository(other) == _repository(host)) == same_repository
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
