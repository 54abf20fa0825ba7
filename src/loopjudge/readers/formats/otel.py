"""OpenTelemetry spans, flat or in OTLP JSON, with GenAI or OpenInference attributes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from loopjudge.files.json_text import parse_embedded
from loopjudge.files.limits import MAX_NESTING, too_deep
from loopjudge.readers.formats.chat_message import ChatMessage
from loopjudge.readers.formats.otel_messages import answer_of, prompt_of, unreadable_lists
from loopjudge.readers.formats.span import Span, SpanKind
from loopjudge.readers.formats.span_runs import runs_of_spans
from loopjudge.readers.values import (
    Json,
    amount,
    arguments,
    as_dict,
    as_str,
    dicts,
    dig,
    first,
    identifier,
    seconds,
    tokens_of,
)
from loopjudge.trace import Trace

_KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("llm", "chat", "text_completion", "generate_content", "completion"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
}
_KIND_KEYS = ("openinference.span.kind", "gen_ai.operation.name", "llm.request.type")
_ENVELOPE_KEYS = ("resourceSpans", "resource_spans", "batches")
_SCOPE_KEYS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")


def is_record(record: Json) -> bool:
    if any(first(resource, *_SCOPE_KEYS) for resource in dicts(first(record, *_ENVELOPE_KEYS))):
        return True
    has_attributes = "attributes" in record or "attributes.openinference.span.kind" in record
    return has_attributes and "name" in record and bool(_id(record, "span"))


def _id(record: Json, of: str) -> str:
    keys = (f"{of}_id", f"{of}Id", f"context.{of}_id")
    return identifier(first(record, *keys) or dig(record, "context", f"{of}_id"))


def _otlp_value(value: Any, depth: int) -> Any:
    if depth > MAX_NESTING:
        raise too_deep()
    kind, held = next(iter(as_dict(value).items()), ("", None))
    if kind in ("arrayValue", "array_value"):
        return [_otlp_value(item, depth + 1) for item in dicts(dig(held, "values"))]
    if kind in ("kvlistValue", "kvlist_value"):
        return _otlp_pairs(dig(held, "values"), depth + 1)
    # 64-bit integers are written as strings.
    digits = as_str(held) if kind in ("intValue", "int_value") else ""
    return int(digits) if digits.removeprefix("-").isdecimal() and len(digits) < 30 else held


def _otlp_pairs(pairs: Any, depth: int = 0) -> Json:
    return {as_str(pair.get("key")): _otlp_value(pair.get("value"), depth) for pair in dicts(pairs)}


def _dotted(attributes: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Some exports nest the dotted names. A value that is an object is also kept whole."""
    for key, value in attributes.items():
        if value is not None:
            yield f"{prefix}{key}", value
        if isinstance(value, dict) and prefix.count(".") < 4:
            yield from _dotted(value, f"{prefix}{key}.")


def _attributes(record: Json) -> Json:
    given = parse_embedded(record.get("attributes"))
    columns = {k.removeprefix("attributes."): v for k, v in record.items() if "attributes." in k}
    return dict(_dotted(columns | (given if isinstance(given, dict) else _otlp_pairs(given))))


def _status(record: Json, attributes: Json) -> tuple[bool | None, str]:
    status = record.get("status")
    code = first(status, "code", "status_code") or first(record, "status_code") or status
    word = identifier(code).upper().rpartition("_")[2].rpartition(".")[2]
    message = as_str(first(status, "message", "description") or record.get("status_message"))
    if word in ("ERROR", "2") or attributes.get("error.type"):
        events = map(_attributes, dicts(first(record, "events", "span_events")))
        raised = next(filter(None, (as_str(e.get("exception.message")) for e in events)), "")
        return True, message or raised or as_str(attributes.get("error.type"))
    return False if word in ("OK", "1") else None, ""


def _read_tool(span: Span, attributes: Json, problem: str) -> None:
    name = as_str(first(attributes, "gen_ai.tool.name", "tool.name"))
    span.name = name or span.name.removeprefix("execute_tool ") or "unknown"
    args = first(attributes, "gen_ai.tool.call.arguments", "tool_arguments", "input.value")
    span.args = arguments(args)
    if isinstance(span.args, dict) and "sanitize_inputs_outputs" in span.args:  # smolagents
        positional = {"args": span.args["args"]} if span.args.get("args") else {}
        span.args = positional | as_dict(span.args.get("kwargs"))
    span.call_id = identifier(first(attributes, "gen_ai.tool.call.id", "tool.id", "tool_call.id"))
    output = first(attributes, "gen_ai.tool.call.result", "tool_response", "output.value")
    span.take_output(output, problem)


def _read_model(span: Span, attributes: Json, events: list[Json]) -> None:
    span.unreadable = unreadable_lists(attributes, events)
    answer = answer_of(attributes, events)
    if answer is None and span.error:  # the request failed, so the model took no turn
        return
    span.answer = answer or ChatMessage("assistant")
    usage = {
        "total": first(attributes, "llm.token_count.total", "gen_ai.usage.total_tokens"),
        "prompt_tokens": first(
            attributes,
            "llm.token_count.prompt",
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.prompt_tokens",
        ),
        "completion_tokens": first(
            attributes,
            "llm.token_count.completion",
            "gen_ai.usage.output_tokens",
            "gen_ai.usage.completion_tokens",
        ),
    }
    span.answer.tokens = tokens_of(usage)
    span.answer.cost = amount(
        first(attributes, "llm.cost.total", "operation.cost", "gen_ai.usage.cost")
    )


def _span(record: Json) -> Span:
    attributes = _attributes(record)
    error, problem = _status(record, attributes)
    kind = as_str(first(attributes, *_KIND_KEYS) or record.get("span_kind")).lower()
    events = [
        {"event.name": event.get("name")} | _attributes(event)
        for event in dicts(first(record, "events", "span_events"))
    ]
    span = Span(
        id=_id(record, "span"),
        parent=identifier(first(record, "parent_span_id", "parentSpanId", "parent_id")),
        trace=_id(record, "trace"),
        kind=_KINDS.get(kind, "tool" if not kind and "gen_ai.tool.name" in attributes else "other"),
        name=as_str(record.get("name")),
        start=seconds(first(record, "start_time", "startTimeUnixNano", "start_time_unix_nano")),
        end=seconds(first(record, "end_time", "endTimeUnixNano", "end_time_unix_nano")),
        conversation=identifier(first(attributes, "gen_ai.conversation.id", "session.id")),
        error=error,
        prompt=partial(prompt_of, attributes, events),
    )
    if span.kind == "tool":
        _read_tool(span, attributes, problem)
    elif span.kind == "model":
        _read_model(span, attributes, events)
    return span


def _flat(record: Json) -> list[Json]:
    resources = dicts(first(record, *_ENVELOPE_KEYS))
    scopes = [scope for resource in resources for scope in dicts(first(resource, *_SCOPE_KEYS))]
    return [span for scope in scopes for span in dicts(scope.get("spans"))] if scopes else [record]


def read(records: Sequence[Json]) -> Iterator[Trace]:
    spans = (_span(span) for record in records for span in _flat(record))
    # An exporter that retries sends a span twice.
    return runs_of_spans(list({(span.trace, span.id or id(span)): span for span in spans}.values()))
