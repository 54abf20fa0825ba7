"""Which format a value is in. A new format is one module and one entry here."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from loopjudge.files.json_text import parse_embedded
from loopjudge.readers import steplog
from loopjudge.readers.formats import chat, mini_swe_agent, openhands, swe_agent
from loopjudge.readers.values import Json, dicts
from loopjudge.trace import Trace

Reading = Callable[[], Iterator[Trace]]


class LogFormat(Protocol):
    """A run is a list of records."""

    def is_record(self, record: Json) -> bool: ...
    def read(self, records: Sequence[Json]) -> Iterator[Trace]: ...


class DocumentFormat(Protocol):
    """A run is one object."""

    def is_document(self, document: Json) -> bool: ...
    def read(self, document: Json) -> Iterator[Trace]: ...


_LOGS: tuple[LogFormat, ...] = (openhands, steplog, chat)
_DOCUMENTS: tuple[DocumentFormat, ...] = (mini_swe_agent, swe_agent)
_RECORDS_TRIED = 50


def log_format(record: Any) -> LogFormat | None:
    if not isinstance(record, dict):
        return None
    return next((log for log in _LOGS if log.is_record(record)), None)


def recognise(value: Any) -> Reading | None:
    """How to read this value, if it is a trace."""
    value = parse_embedded(value)
    if isinstance(value, list):
        for record in value[:_RECORDS_TRIED]:
            if log := log_format(record):
                return partial(log.read, dicts(value))
    elif isinstance(value, dict):
        for document in _DOCUMENTS:
            if document.is_document(value):
                return partial(document.read, value)
    return None
