"""Telling a new request from a reply, a nudge or a summary, where the trace does not say."""

from dataclasses import dataclass

from loopjudge.screen import vocabulary
from loopjudge.screen.text import key_of, read_words
from loopjudge.trace import Message, MessageKind, Step

_NUDGE_WORDS = 40
_OPENING = 300


@dataclass(slots=True)
class Conversation:
    last_message: int = 0
    acted: bool = False
    """The agent has made a call since that message."""
    yielded: bool = False
    """Its latest turn made no call."""
    asked: bool = False

    def note(self, step: Step) -> None:
        self.yielded = step.tool is None
        self.acted |= not self.yielded
        self.asked = self.yielded and any(sign in step.reasoning[-300:] for sign in "?？؟")

    def kind_of(self, message: Message, *, is_framed: bool) -> MessageKind:
        """A message that comes in the frame of the tools' results is the harness's."""
        key = key_of(b" ".join(read_words(message.text[:_OPENING]).plain))
        kind = message.kind
        if kind == "user":
            kind = "reply" if is_framed else self._guess(message.text, key)
        self.last_message, self.acted = key, False
        return kind

    def _guess(self, text: str, key: int) -> MessageKind:
        opening = vocabulary.Wording(text[:_OPENING])
        if vocabulary.SUMMARY.occur_in(opening) and not self.yielded:
            return "summary"
        if key == self.last_message and (not self.acted or vocabulary.FAILURE.occur_in(opening)):
            return "nudge"
        if len(opening.words) <= _NUDGE_WORDS and vocabulary.NUDGE.occur_in(opening):
            return "nudge"
        return "request" if self.acted and self.yielded and not self.asked else "reply"
