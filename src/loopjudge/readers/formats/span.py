"""A model call, a tool call or a container of them, as any tracer records it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from loopjudge.files.json_text import parse_embedded
from loopjudge.readers.formats.chat_message import ChatMessage, is_message, parse_message
from loopjudge.readers.values import as_dict, text_of

SpanKind = Literal["model", "tool", "agent", "other"]


@dataclass(eq=False)
class Span:
    id: str
    parent: str
    trace: str
    kind: SpanKind
    name: str
    start: float | None
    end: float | None
    conversation: str = ""
    error: bool | None = None
    prompt: Callable[[], list[ChatMessage]] = list
    """Parsed on demand, since every model call repeats the whole history."""
    answer: ChatMessage | None = None
    args: Any = None
    result: str | None = None
    call_id: str = ""
    unreadable: Sequence[str] = ()
    """The attributes whose messages could not be read."""

    def take_output(self, output: Any, problem: str) -> None:
        """A tool's output, which LangChain wraps in a message, or else why it failed."""
        wrapper = as_dict(parse_embedded(output))
        message = parse_message(wrapper) if is_message(wrapper) else None
        if message and message.results and message.results[0].call_id:
            self.result, self.call_id, error = message.results[0]
            self.error = self.error or error
        else:
            self.result = text_of(output)
        self.result = self.result or problem or self.result
