"""One chat message, in any provider's spelling."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from loopjudge.files.json_text import parse_embedded
from loopjudge.readers.builder import Call
from loopjudge.readers.values import (
    Json,
    amount,
    arguments,
    as_dict,
    as_str,
    dicts,
    dig,
    first,
    flag,
    identifier,
    stamp_of,
    text_of,
    tokens_of,
)

_ROLES = {
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "agent", "tool-call"), "assistant"),
    **dict.fromkeys(("tool", "function", "observation", "ipython", "tool-response"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
}
_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "tool_call", "tool-call", "function_call")
_RESULTS = ("tool_result", "tool_call_response", "tool-result")
# The Responses API lists calls and their outputs between the messages, with no role.
_BUILT_IN_ITEMS = (
    "local_shell_call",
    "shell_call",
    "computer_call",
    "web_search_call",
    "apply_patch_call",
)
_CALL_ITEMS = ("function_call", "custom_tool_call", "mcp_call", *_BUILT_IN_ITEMS)
_CALL_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId")


class Result(NamedTuple):
    text: str | None
    call_id: str
    error: bool | None


@dataclass
class ChatMessage:
    role: str
    text: str = ""
    thinking: str = ""
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    time: Any = None
    tokens: int | None = None
    cost: float | None = None
    is_piece: bool = False
    """It may be only a part of the model's turn."""


def _unwrapped(record: Json) -> Json:
    """LangChain serialises a message inside an envelope that holds its class."""
    if isinstance(record.get("kwargs"), dict) and isinstance(path := record.get("id"), list):
        return {"type": as_str(path[-1] if path else ""), **record["kwargs"]}
    if isinstance(record.get("data"), dict) and "content" in record["data"]:
        return {**record["data"], "type": record.get("type")}
    return record


def _role(record: Json) -> str | None:
    kind = as_str(record.get("type"))
    if kind in _CALL_ITEMS or kind == "reasoning":
        return "assistant"
    if kind.endswith("_call_output"):
        return "tool"
    name = (as_str(first(record, "role", "from")) or kind).strip().lower()
    return _ROLES.get(name.removesuffix("chunk").removesuffix("message"))


def is_message(record: Json) -> bool:
    record = _unwrapped(record)
    body = ("content", "parts", "tool_calls", "function_call", "value", "text", "call_id")
    return _role(record) is not None and any(key in record for key in body)


def _call(block: Json) -> Call:
    inner = as_dict(first(block, "function", "custom")) or block
    kind = as_str(block.get("type"))
    built_in = kind.removesuffix("_call") if kind in _BUILT_IN_ITEMS else "unknown"
    name = as_str(first(inner, "name", "toolName", "function")) or built_in
    args = first(inner, "arguments", "args", "input", "action", "operation", "parameters")
    return Call(name, arguments(args), identifier(first(block, *_CALL_ID_KEYS, "id")))


def _result(block: Json, content: Any) -> Result:
    error = flag(first(block, "is_error", "isError", "error"))
    if error is None and block.get("status") in ("error", "success", "failed"):
        error = block["status"] != "success"
    # Gemini wraps what the tool said.
    if isinstance(content, dict) and len(content) == 1 and "response" in block:
        error = True if content.get("error") else error
        content = content.get("output", content.get("result", content.get("error") or content))
    text = "" if content == [] and "tool_use_id" in block else text_of(content)
    if (problem := block.get("error")) and not isinstance(problem, bool):
        said = text_of(first(problem, "message") or problem)
        text, error = f"{text}\n{said}" if text and text != said else said, True
    return Result(text, identifier(first(block, *_CALL_ID_KEYS, "id")), error)


def _read_blocks(message: ChatMessage, blocks: list[Any]) -> None:
    said, thought = [], []
    for block in blocks:
        kind = as_str(dig(block, "type"))
        if not isinstance(block, dict):
            said.append(text_of(block))
        elif kind in _CALLS:
            message.calls.append(_call(block))
        elif call := as_dict(first(block, "functionCall", "function_call", "toolUse")):
            message.calls.append(_call(call))
        elif kind in _RESULTS or kind.endswith("_tool_result"):
            content = first(block, "content", "response", "result", "output")
            # Anthropic leaves the content out when the tool returned nothing.
            empty = content is None and "content" not in block and "tool_use_id" in block
            message.results.append(_result(block, "" if empty else content))
        elif reply := as_dict(first(block, "functionResponse", "function_response", "toolResult")):
            message.results.append(_result(reply, first(reply, "response", "content")))
        elif kind in ("thinking", "reasoning", "redacted_thinking") or block.get("thought") is True:
            keys = ("summary",) if block.get("redacted") else ("thinking", "reasoning", "text")
            thought.append(text_of(first(block, *keys, "content", "summary") or None))
        else:
            said.append(text_of(block))
    message.text = "\n".join(filter(None, said))
    message.thinking = "\n".join(filter(None, thought))


def parse_message(record: Json) -> ChatMessage | None:
    record = _unwrapped(record)
    if (role := _role(record)) is None:
        return None
    message = ChatMessage(role, time=stamp_of(record))
    kind = as_str(record.get("type"))
    content = first(record, "content", "parts", "value", "text", "output")
    if kind in _CALL_ITEMS:
        message.calls, message.is_piece = [_call(record)], True
        if kind == "mcp_call":
            message.results = [_result(record, content)]
        return message
    if kind == "reasoning":
        message.thinking, message.is_piece = (
            text_of(content or record.get("summary") or None) or "",
            True,
        )
        return message
    if isinstance(content, list):
        _read_blocks(message, content)
    elif role != "tool":
        message.text = text_of(content) or ""
    if role == "tool" and not message.results:
        message.results = [_result(record, content)]
    if role == "assistant":
        _read_turn(message, record)
    return message


def _read_turn(message: ChatMessage, record: Json) -> None:
    listed = dicts(parse_embedded(record.get("tool_calls"))) or dicts(
        dig(record, "additional_kwargs", "tool_calls")
    )
    listed = listed or dicts([record.get("function_call")])
    if listed := listed + dicts(record.get("invalid_tool_calls")):
        # LangChain repeats in this list the calls that are in the content.
        calls = [_call(call) for call in listed]
        ids = {call.id for call in calls}
        message.calls = [call for call in message.calls if call.id not in ids] + calls
    message.thinking = message.thinking or as_str(first(record, "reasoning_content", "reasoning"))
    message.text = message.text or as_str(record.get("refusal"))
    usage = first(record, "usage", "usage_metadata", "usageMetadata")
    message.tokens = tokens_of(usage)
    message.cost = amount(first(record, "cost", "cost_usd") or dig(usage, "cost"))
    message.is_piece = record.get("type") == "message" and "stop_reason" not in record
