"""Finding a message that degenerates into one fragment, which a short quotation would hide."""

import re
from collections import Counter
from typing import NamedTuple

from loopjudge.judge.llm.evidence.quoting import spell_args
from loopjudge.trace import Step

_LEAST_TIMES, _LEAST_SIZE = 5, 200
_ALWAYS = 2000
"""So many repeated characters count, however long the rest of the message is."""
_PROBES, _PROBE_SIZE = 16, 32
_LEAST_SENTENCE = 12
_SENTENCE_ENDS = re.compile(r"[.!?。]\s|[。\n]")


class Chant(NamedTuple):
    fragment: str
    times: int


def find_chant(text: str) -> Chant | None:
    if len(text) < _LEAST_SIZE:
        return None
    return _back_to_back(text) or _among_other_words(text)


def chants(step: Step) -> bool:
    return bool(find_chant(step.reasoning) or find_chant(spell_args(step.args)))


def _back_to_back(text: str) -> Chant | None:
    """Where a text repeats, the distance from a probe to its next copy is the fragment's length."""
    fragments = []
    for place in range(0, len(text) - _PROBE_SIZE, len(text) // _PROBES):
        probe = text[place : place + _PROBE_SIZE]
        start = text.find(probe)
        period = text.find(probe, start + 1) - start
        if period > 0:
            # Back to where the repetition begins, so that the fragment reads naturally.
            for _ in range(min(start, period, _LEAST_SIZE)):
                start -= text[start - 1] == text[start - 1 + period]
            fragments.append(text[start : start + period])
    least = min(len(text) / 4, _ALWAYS)
    # Whole stretches are counted, so that rules and indentation are not taken for a chant.
    stretches = (f * max(_LEAST_TIMES, _LEAST_SIZE // len(f)) for f in fragments)
    if not any(text.count(stretch) * len(stretch) >= least for stretch in stretches):
        return None
    fragment = min((f for f in fragments if text.count(f) * len(f) >= least), key=len)
    return Chant(fragment, text.count(fragment))


def _among_other_words(text: str) -> Chant | None:
    parts = map(str.strip, _SENTENCE_ENDS.split(text))
    sentences = Counter(part for part in parts if len(part) > _LEAST_SENTENCE)
    repeated = sum(len(part) * times for part, times in sentences.items() if times >= _LEAST_TIMES)
    return Chant(*sentences.most_common(1)[0]) if repeated * 2 > len(text) else None
