"""Whether a delegate did the work, or only handed it back or on."""

import re

from loopjudge.screen import vocabulary
from loopjudge.screen.calls import Call
from loopjudge.screen.words import BREAK, scrub, split_words

_LONGEST_DEFERRAL = 300
_RECEIPT_WORDS = 6
_STRING = re.compile(r'"([^"]*)"')  # in a JSON envelope, the longest is the reply itself
_HANDOVERS = ("transfer_to", "handoff", "hand_off")


def defers(reply: str, call: Call, other_recipients: list[str], *, in_a_row: int) -> bool:
    """`in_a_row` is how many replies just before this one deferred."""
    if len(reply) > _LONGEST_DEFERRAL:
        return False
    text = scrub(max(_STRING.findall(reply), key=len, default=reply) if reply[:1] == "{" else reply)

    words = [word for word in split_words(text) if word != BREAK]
    asked = set(split_words(call.text))
    if any(word.isdigit() and word not in asked for word in words):
        return False  # it gives a figure
    if len(words) <= _RECEIPT_WORDS and call.names.startswith(_HANDOVERS):
        return True
    wording = vocabulary.Wording(text)
    if vocabulary.DEFERRAL.occur_in(wording):
        return True
    if vocabulary.DELIVERED.occur_in(wording):
        return False
    names_another = any(name and name in text for name in other_recipients)
    # In a deadlock the excuses vary more than any list of words can.
    goes_on = in_a_row >= (1 if other_recipients else 2)
    return goes_on or names_another or vocabulary.FAILURE.occur_in(wording)
