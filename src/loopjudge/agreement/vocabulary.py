"""What a cell of a label sheet means."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from loopjudge.errors import UsageError
from loopjudge.verdict import LABELS, LOOP_LABELS, Label


@dataclass(frozen=True)
class Answer:
    """Loop or not, and which of the six labels where that is known."""

    is_loop: bool
    label: Label | None = None

    def __str__(self) -> str:
        return self.label or ("loop" if self.is_loop else "not_loop")


def answer_of(label: Label) -> Answer:
    return Answer(label in LOOP_LABELS, label)


YES, NO = Answer(True), Answer(False)

_SPELLINGS: dict[Answer, str] = {
    answer_of("doom_loop"): "doom doomed doomedloop doomlooping",
    answer_of("suspected_loop"): "suspected suspect suspectloop suspecteddoomloop",
    answer_of("benign_retry"): "retry retries retrying benignretries benignretrying",
    answer_of("benign_polling"): "polling poll benignpoll",
    answer_of("benign_hypothesis_testing"): "hypothesis hypothesistesting hypothesistest "
    "benignhypothesis benignhypothesistest",
    answer_of("progressing"): "progress makingprogress",
    YES: "yes y true t 1 loop looping looped",
    NO: "no n false f 0 notloop notaloop noloop nonloop notlooping benign",
}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def cell_text(value: Any) -> str:
    """A cell of any type as trimmed text. Missing values, NaN among them, are empty."""
    if value is None or value != value:
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value).strip()


def without_decimals(text: str) -> str:
    """`12` for the `12.0` of a spreadsheet."""
    match = _WHOLE_NUMBER.fullmatch(text)
    return match[1] if match else text


def _key(text: str) -> str:
    text = without_decimals(unicodedata.normalize("NFKC", text).casefold().strip().lstrip("'"))
    # Punctuation is spelling in a word, but meaning in -1, 0.1 or a tick.
    return "".join(filter(str.isalnum, text)) if any(map(str.isalpha, text)) else text


class Vocabulary:
    def __init__(self, mappings: Iterable[str] = ()) -> None:
        """Each mapping is THEIRS=OURS, or several of those with commas between."""
        built_in = {_key(label): answer_of(label) for label in LABELS}
        built_in |= {word: answer for answer, words in _SPELLINGS.items() for word in words.split()}
        self._answers = dict(built_in)
        for mapping in mappings:
            for pair in mapping.split(",") if mapping.count("=") > 1 else [mapping]:
                theirs, _, ours = pair.rpartition("=")
                if not theirs.strip() or _key(ours) not in built_in:
                    choices = ", ".join(["yes", "no", *LABELS])
                    raise UsageError(
                        f"--map takes THEIRS=OURS, where OURS is one of {choices}; not '{pair}'"
                    )
                self._answers[_key(theirs)] = built_in[_key(ours)]

    def read(self, text: str) -> Answer | None:
        return self._answers.get(_key(text))


STANDARD = Vocabulary()
