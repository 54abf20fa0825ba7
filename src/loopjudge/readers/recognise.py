"""Which format a value is in. A new format is one module and one entry here."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, Protocol

from loopjudge.files.json_text import parse_embedded, parse_lines
from loopjudge.readers import steplog
from loopjudge.readers.formats import (
    atif,
    chat,
    claude_code,
    codex,
    gemini_cli,
    inspect_log,
    langsmith,
    mini_swe_agent,
    openhands,
    otel,
    react,
    swe_agent,
)
from loopjudge.readers.values import Json, dicts, python_literal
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


# The most particular first: several of the others would pass for chat messages.
_LOGS: tuple[LogFormat, ...] = (
    claude_code,
    codex,
    gemini_cli,
    openhands,
    otel,
    langsmith,
    steplog,
    chat,
)
_DOCUMENTS: tuple[DocumentFormat, ...] = (atif, inspect_log, mini_swe_agent, swe_agent)
_RECORDS_TRIED = 50


def log_format(records: Sequence[Any]) -> LogFormat | None:
    tried = dicts(list(records[:_RECORDS_TRIED]))
    return next((log for log in _LOGS if any(map(log.is_record, tried))), None)


def decoded(value: Any) -> Any:
    """What a cell of text holds: JSON, JSON lines, or a list as pandas prints it."""
    return parse_lines(python_literal(parse_embedded(value)))


def recognise(value: Any) -> Reading | None:
    """How to read this value, if it is a trace."""
    if isinstance(value, str):
        return partial(react.read, value) if react.is_text(value) else None
    if isinstance(value, list):
        if log := log_format(value):
            return partial(log.read, dicts(value))
    elif isinstance(value, dict):
        if gemini_cli.is_document(value):
            return partial(gemini_cli.read, [value])
        for document in _DOCUMENTS:
            if document.is_document(value):
                return partial(document.read, value)
        for tracer in (otel, langsmith):
            if tracer.is_record(value):
                return partial(tracer.read, [value])
    return None
