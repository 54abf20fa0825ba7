"""One agent's spans, in order, as the conversation that they record."""

from collections.abc import Iterable
from dataclasses import replace

from loopjudge.readers.builder import Call
from loopjudge.readers.formats.chat_message import ChatMessage, Result
from loopjudge.readers.formats.react import question_in
from loopjudge.readers.formats.span import Span

_CALLS_SEARCHED = 200


class _Conversation:
    def __init__(self) -> None:
        self.messages: list[ChatMessage] = []
        self._answer: ChatMessage | None = None
        self._waiting: list[Call] = []
        self._lists_its_calls = False
        self._last_prompt: list[ChatMessage] = []

    def add_model_call(self, span: Span) -> None:
        prompt = span.prompt()
        answers = [index for index, message in enumerate(prompt) if message.role == "assistant"]
        last = self._last_prompt
        # A turn that said nothing may be missing from the history, with only its feedback there.
        known = len(last) if prompt[: len(last)] == last != prompt else 0
        if not self.messages:
            self.messages += [replace(each, text=question_in(each.text)) for each in prompt]
        elif answers or known:
            self._add_news(prompt[max(known, answers[-1] + 1 if answers else 0) :])
        elif prompt and not prompt[-1].text.startswith(last[-1].text if last else ""):
            self._add_news(prompt[-1:])  # otherwise it is one prompt that grows
        self._last_prompt = prompt
        self._answer, self._waiting = span.answer, []
        if span.answer:
            span.answer.time = span.end
            span.answer.calls = [
                call._replace(id=call.id or f"{span.id}-{number}")
                for number, call in enumerate(span.answer.calls)
            ]
            self._waiting = list(span.answer.calls)
            self._lists_its_calls = bool(self._waiting)
            self.messages.append(span.answer)

    def _add_news(self, messages: list[ChatMessage]) -> None:
        """What the prompt holds that no span has told us."""
        unanswered = {call.id for call in self._waiting}
        silent = self._answer is not None and not self._answer.calls
        for message in messages:
            results = [
                result
                for result in message.results
                if result.call_id in unanswered or (not result.call_id and (unanswered or silent))
            ]
            ran_in_text = bool(self._answer and self._answer.calls and not self._lists_its_calls)
            if results or (message.role == "user" and not ran_in_text):
                self.messages.append(replace(message, results=results))

    def _requested(self, span: Span) -> Call | None:
        waiting = self._waiting[:_CALLS_SEARCHED]
        named = [call for call in waiting if call.tool == span.name]
        matches = (
            [call for call in waiting if call.id == span.call_id]
            or [call for call in named if call.args == span.args]
            or named
        )
        if matches:
            self._waiting.remove(matches[0])
        return matches[0] if matches else None

    def add_tool_call(self, span: Span) -> None:
        if (call := self._requested(span)) is None:
            call = Call(span.name, span.args, span.call_id or span.id)
            # The answer was not recorded, or it called the tool from code or in text.
            if self._answer and not self._lists_its_calls:
                self._answer.calls.append(call)
            else:
                self.messages.append(ChatMessage("assistant", calls=[call]))
        result = Result(span.result, call.id, span.error)
        self.messages.append(ChatMessage("tool", results=[result], time=span.end))


def conversation_of(spans: Iterable[Span]) -> list[ChatMessage]:
    conversation = _Conversation()
    for span in spans:
        if span.kind == "model":
            conversation.add_model_call(span)
        else:
            conversation.add_tool_call(span)
    return conversation.messages
