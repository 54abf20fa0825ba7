"""Telling a new request from a reply, a nudge or a summary, where the trace does not say."""

from dataclasses import dataclass

from loopjudge.screen import vocabulary
from loopjudge.screen.words import key_of
from loopjudge.trace import Message, MessageKind, Step

_NUDGE_WORDS = 40
_PROD_WORDS = 3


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

    def kind_of(self, message: Message) -> MessageKind:
        key = key_of(message.text)
        kind = self._guess(message.text, key) if message.kind == "user" else message.kind
        self.last_message, self.acted = key, False
        return kind

    def _guess(self, text: str, key: int) -> MessageKind:
        opening = vocabulary.Wording(text[:300])
        if vocabulary.SUMMARY.occur_in(opening) and not self.yielded:
            return "summary"
        if key == self.last_message and not self.acted:
            return "nudge"
        if len(opening.words) <= _NUDGE_WORDS and vocabulary.NUDGE.occur_in(opening):
            return "nudge"
        if self.asked or not self.yielded:
            return "reply"
        return "nudge" if len(opening.words) <= _PROD_WORDS and not self.acted else "request"
