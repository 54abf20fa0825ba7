"""A list of chat messages: OpenAI's, Anthropic's, Gemini's or LangChain's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from loopjudge.files.json_text import encodable, parse_embedded
from loopjudge.readers.builder import RunBuilder
from loopjudge.readers.formats import react
from loopjudge.readers.formats.chat_message import ChatMessage, is_message, parse_message
from loopjudge.readers.formats.text_actions import (
    Written,
    is_marked_feedback,
    is_rejection,
    split_feedback,
    unwrap_feedback,
    written_calls,
)
from loopjudge.readers.values import Json, first, identifier
from loopjudge.trace import Trace

is_record = is_message

_RUN_KEYS = ("conversation_id", "session_id", "thread_id", "run_id")
_WRAPPERS = ("messages", "generations", "choices", "message", "output", "contents", "prompts")
_TEXT_KEYS = ("text", "input", "task", "question", "query", "prompt")


def add_message(run: RunBuilder, message: ChatMessage, turn_id: str = "") -> None:
    if message.role == "assistant":
        run.turn(
            "\n\n".join(filter(None, (message.thinking, message.text))),
            message.calls,
            time=message.time,
            tokens=message.tokens,
            cost=message.cost,
            turn_id=turn_id,
        )
    for result in message.results:
        run.result(result.text, result.call_id, error=result.error, time=message.time)
    if message.role == "user":
        run.hear(message.text)
    elif message.role == "system" and run.started:
        run.hear(message.text, "nudge")


def _written_turns(messages: Sequence[ChatMessage]) -> dict[int, Written]:
    """The turns that call tools in text. None, where the run looks like talk with a person."""
    if any(message.calls for message in messages):
        return {}
    turns = [index for index, message in enumerate(messages) if message.role == "assistant"]
    found = {index: call for index in turns if (call := written_calls(messages[index].text))}
    replies = [messages[index + 1] for index in found if index + 1 < len(messages)]
    if any(call.certain for call in found.values()) or any(
        reply.role == "tool" or is_marked_feedback(reply.text) for reply in replies
    ):
        return found
    # An agent ends its turn on the command, nearly every time. An answer to a person does not.
    commands = sum(
        messages[index].text.rstrip().endswith("```") or "```" not in messages[index].text
        for index in found
    )
    return found if len(replies) > 1 and commands * 2 >= len(turns) else {}


def _add_text_protocol(
    run: RunBuilder, messages: Sequence[ChatMessage], written: dict[int, Written]
) -> None:
    for index, message in enumerate(messages):
        follows_turn = index > 0 and messages[index - 1].role == "assistant"
        if turn := written.get(index):
            message.text, message.calls = turn.thought, turn.calls
        if message.role != "user" or not follows_turn or message.results:
            add_message(run, message)
        elif index - 1 in written:
            for piece in split_feedback(message.text, len(written[index - 1].calls)):
                text, error = unwrap_feedback(piece)
                run.result(text, error=error, time=message.time)
        elif is_rejection(message.text):
            run.result(message.text, error=True, time=message.time)
        else:
            add_message(run, message)


def add_messages(run: RunBuilder, messages: Sequence[ChatMessage]) -> None:
    if written := _written_turns(messages):
        _add_text_protocol(run, messages, written)
        return
    turn = 0
    for index, message in enumerate(messages):
        before = messages[index - 1]
        goes_on = before.is_piece and message.is_piece and (message.calls or not before.text)
        turn += not (index and goes_on)
        is_last_word = index == len(messages) - 1 and message.role == "assistant"
        if is_last_word and not run.started and not message.calls and react.is_text(message.text):
            react.add_transcript(run, message.text)  # the whole run in one message
        else:
            add_message(run, message, str(turn))


def messages_in(value: Any, role: str, levels: int = 6) -> list[ChatMessage]:
    """The messages in a recorded request or response. Bare text is a message from `role`."""
    value = parse_embedded(value)
    if isinstance(value, str):
        return [ChatMessage(role, value)] if value else []
    if isinstance(value, list) and levels:
        return [message for item in value for message in messages_in(item, role, levels - 1)]
    if not isinstance(value, dict) or not levels:
        return []
    if is_message(value) and (message := parse_message(value)):
        return [message]
    return messages_in(first(value, *_WRAPPERS, *_TEXT_KEYS), role, levels - 1)


def one_answer(messages: Sequence[ChatMessage]) -> ChatMessage | None:
    """A model's output as one turn, however many items it came in."""
    parts = [message for message in messages if message.role == "assistant"]
    if len(parts) < 2:
        return parts[0] if parts else None
    return ChatMessage(
        "assistant",
        text="\n".join(part.text for part in parts if part.text),
        thinking="\n".join(part.thinking for part in parts if part.thinking),
        calls=[call for part in parts for call in part.calls],
    )


def _by_run(records: Sequence[Json]) -> dict[str, Sequence[Json]]:
    """A table with one message a row may hold many conversations."""
    for key in _RUN_KEYS:
        if all(identifier(record.get(key)) for record in records):
            runs = defaultdict(list)
            for record in records:
                runs[encodable(identifier(record[key]))].append(record)
            if 1 < len(runs) <= len(records) / 2:
                return dict(runs)
    return {"": records}


def read(records: Sequence[Json]) -> Iterator[Trace]:
    for run_id, members in _by_run(records).items():
        run = RunBuilder()
        messages = [message for record in members if (message := parse_message(record))]
        if unknown := len(members) - len(messages):
            run.warn(f"{unknown} of {len(members)} messages have no known role and were left out")
        add_messages(run, messages)
        trace = run.build()
        trace.id = run_id or trace.id
        yield trace
