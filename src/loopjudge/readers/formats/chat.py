"""A list of chat messages: OpenAI's, Anthropic's, Gemini's or LangChain's."""

from collections.abc import Iterator, Sequence

from loopjudge.readers.builder import RunBuilder
from loopjudge.readers.formats.chat_message import ChatMessage, is_message, parse_message
from loopjudge.readers.formats.text_actions import (
    Written,
    is_marked_feedback,
    is_rejection,
    unwrap_feedback,
    written_calls,
)
from loopjudge.readers.values import Json
from loopjudge.trace import Trace

is_record = is_message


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
    return found if replies and commands * 2 >= len(turns) else {}


def _as_text_protocol(messages: Sequence[ChatMessage], run: RunBuilder) -> bool:
    if not (written := _written_turns(messages)):
        return False
    for index, message in enumerate(messages):
        follows_turn = index > 0 and messages[index - 1].role == "assistant"
        if turn := written.get(index):
            message.text, message.calls = turn.thought, turn.calls
        if message.role != "user" or not follows_turn or message.results:
            add_message(run, message)
        elif index - 1 in written:
            pieces = message.text.split("</tool_response>\n")
            for piece in pieces if len(pieces) == len(written[index - 1].calls) > 1 else [None]:
                closed = (
                    message.text
                    if piece is None
                    else f"{piece.removesuffix('</tool_response>')}</tool_response>"
                )
                text, error = unwrap_feedback(closed)
                run.result(text, error=error, time=message.time)
        elif is_rejection(message.text):
            run.result(message.text, error=True, time=message.time)
        else:
            add_message(run, message)
    return True


def add_messages(run: RunBuilder, messages: Sequence[ChatMessage]) -> None:
    if _as_text_protocol(messages, run):
        return
    turn = 0
    for index, message in enumerate(messages):
        before = messages[index - 1]
        if not (
            index and message.is_piece and before.is_piece and (message.calls or not before.text)
        ):
            turn += 1
        add_message(run, message, str(turn))


def parse_messages(records: Sequence[Json]) -> list[ChatMessage]:
    return [message for record in records if (message := parse_message(record))]


def read(records: Sequence[Json]) -> Iterator[Trace]:
    run = RunBuilder()
    messages = parse_messages(records)
    if unknown := len(records) - len(messages):
        run.warn(f"{unknown} of {len(records)} messages have no known role and were left out")
    add_messages(run, messages)
    yield run.build()
