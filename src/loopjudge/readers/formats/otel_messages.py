"""The messages in a span's attributes, under each convention that has been in use."""

from collections import defaultdict
from typing import Any

from loopjudge.files.json_text import parse_embedded
from loopjudge.readers.formats.chat import messages_in, one_answer
from loopjudge.readers.formats.chat_message import ChatMessage
from loopjudge.readers.values import Json, as_dict, as_str, dicts, first

_INPUT_LISTS = ("gen_ai.input.messages", "llm.input_messages")
_OUTPUT_LISTS = ("gen_ai.output.messages", "llm.output_messages")


def _indexed(attributes: Json, name: str) -> list[Json]:
    """A list whose items' fields are flattened as name.0.field, or that is stored whole."""
    items: dict[int, Json] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(name + "."):
            index, _, field = key[len(name) + 1 :].partition(".")
            if index.isdecimal() and len(index) < 9:
                items[int(index)][field] = value
    listed = [items[index] for index in sorted(items)] or dicts(
        parse_embedded(attributes.get(name))
    )
    return [_unprefixed(item) for item in listed]


def _unprefixed(item: Json) -> Json:
    """OpenInference starts each field with the kind of thing that it belongs to."""
    for kind in ("message", "message_content", "tool_call"):
        item = as_dict(item.get(kind)) | {k.removeprefix(f"{kind}."): v for k, v in item.items()}
    return item


def _tool_call(call: Json) -> Json:
    function = as_dict(call.get("function")) or call
    return {
        "id": call.get("id"),
        "name": first(function, "function.name", "name"),
        "arguments": first(function, "function.arguments", "arguments"),
    }


def _part(part: Json) -> Json:
    return part | {"image": part["image.image.url"]} if "image.image.url" in part else part


def _message(item: Json, role: str) -> Json:
    parts = [_part(part) for part in _indexed(item, "contents")]
    calls = [_tool_call(call) for call in _indexed(item, "tool_calls")]
    return {"role": role} | item | {"content": parts or item.get("content"), "tool_calls": calls}


def _from_event(event: Json) -> Json:
    name = as_str(event.get("event.name"))
    body = as_dict(parse_embedded(event.get("message"))) or event
    role = "assistant" if name == "gen_ai.choice" else name.split(".")[1]
    return {"role": role} | body | {"tool_calls": parse_embedded(body.get("tool_calls"))}


def _listed(attributes: Json, events: list[Json], names: tuple[str, ...], role: str) -> Any:
    for holder in (attributes, *events):
        for name in names:
            if items := _indexed(holder, name):
                return [_message(item, role) for item in items]
    return None


def _message_events(attributes: Json, events: list[Json], suffix: str) -> list[Json]:
    events = events + dicts(parse_embedded(attributes.get("events")))
    names = (as_str(event.get("event.name")) for event in events)
    return [
        _from_event(event)
        for event, name in zip(events, names, strict=True)
        if name.startswith("gen_ai.") and name.endswith(suffix)
    ]


def prompt_of(attributes: Json, events: list[Json]) -> list[ChatMessage]:
    names = (*_INPUT_LISTS, "gen_ai.prompt")
    found = _listed(attributes, events, names, "user") or _message_events(
        attributes, events, ".message"
    )
    return messages_in(found or first(attributes, "input.value", "gen_ai.prompt"), "user")


def answer_of(attributes: Json, events: list[Json]) -> ChatMessage | None:
    names = (*_OUTPUT_LISTS, "gen_ai.completion")
    found = _listed(attributes, events, names, "assistant") or _message_events(
        attributes, events, ".choice"
    )
    given = found or first(attributes, "output.value", "gen_ai.completion")
    return one_answer(messages_in(given, "assistant"))


def unreadable_lists(attributes: Json, events: list[Json]) -> list[str]:
    """The names of the message lists that are not JSON, as when a tracer has cut them short."""
    return [
        name
        for holder in (attributes, *events)
        for name in (*_INPUT_LISTS, *_OUTPUT_LISTS)
        if as_str(parse_embedded(holder.get(name)))
    ]
