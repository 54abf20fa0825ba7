"""Whether a delegate did the work, or only handed it back or on."""

from loopjudge.screen import vocabulary
from loopjudge.screen.calls import Call
from loopjudge.screen.words import BREAK, split_words

_LONGEST_DEFERRAL = 300
_RECEIPT_WORDS = 6
_HANDOVERS = ("transfer_to", "handoff", "hand_off")


def defers(reply: str, call: Call, other_recipients: list[str]) -> bool:
    if len(reply) > _LONGEST_DEFERRAL:
        return False
    words = [word for word in split_words(reply) if word != BREAK]
    asked = set(split_words(call.text))
    if any(word.isascii() and not word.isalpha() and word not in asked for word in words):
        return False  # it gives a figure
    if len(words) <= _RECEIPT_WORDS and call.names.startswith(_HANDOVERS):
        return True
    lowered = reply.lower()
    asks_back = bool(other_recipients) and lowered.startswith("please")
    names_another = any(name and name in lowered for name in other_recipients)
    return asks_back or names_another or vocabulary.DEFERRAL.occur_in(vocabulary.Wording(reply))
