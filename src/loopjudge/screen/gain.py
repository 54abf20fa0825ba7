"""The screen's main question: did this result bring anything new?"""

import re
from dataclasses import dataclass

from loopjudge.screen.arguments import (
    changed_items,
    differ_in_numbers,
    is_next_in_list,
    narrows,
    takes_a_batch,
)
from loopjudge.screen.feedback import SHORT
from loopjudge.screen.figures import Figures, Trends, new_figures
from loopjudge.screen.history import History, PastCall
from loopjudge.screen.marks import Gain, Mark
from loopjudge.screen.memory import Seen
from loopjudge.screen.reading import Reading

NEW_SHARE = 0.05
_NEW_GRAMS = 12
_NEW_OUTPUT_SHARE = 0.3
_NEW_FIGURES_SHARE = 0.3
_BARE_VALUE_WORDS = 8
_RECEIPT_WORDS = 5
_SCRIPT_SIZE = 400
_NUMBER = re.compile(r"\d+")
_NOTED_PARTS = 16


@dataclass(slots=True)
class Weighing:
    result: str
    reading: Reading
    mark: Mark
    known_wall: bool
    history: History
    trends: Trends
    seen: Seen
    has_new_figures: bool = False

    def gain(self, past: PastCall | None) -> Gain:
        mark, failed = self.mark, self.mark.feedback.failed
        previous_arguments = self.history.swap_arguments(mark.tool, mark.call)
        if mark.defers or (mark.call.kind == "wait" and not failed and self._is_bare()):
            return "nothing"
        if mark.call.kind == "edit" and not failed:
            return self._gain_of_edit()
        if not failed and takes_a_batch(mark.call.text, self.result):
            return "change"
        if past is not None:
            return "information" if self._repeat_is_news(past) else "nothing"
        if self._first_is_news():
            return "information"
        return self._gain_without_news(previous_arguments)

    def _gain_of_edit(self) -> Gain:
        mark = self.mark
        if not mark.repeated and mark.twin == mark.call.key:
            return "change"
        # The file's echo shifts as duplicates pile up, so only a largely new output counts,
        # unless the call is a script that is written and run in one go.
        is_script = "<<" in mark.call.text[:100] and not mark.repeated
        least = NEW_SHARE if is_script else _NEW_OUTPUT_SHARE
        return "information" if self.reading.share > least else "nothing"

    def _repeat_is_news(self, past: PastCall) -> bool:
        reading, failed = self.reading, self.mark.feedback.failed
        if reading.raw == past.result:
            return False
        acted_since = self.history.changes > past.changes
        reads_differently = reading.state not in past.states
        if reads_differently and (acted_since or (past.failed and not failed)):
            return True
        if reading.bulk_is_new or (reading.new and not self._is_old_complaint()):
            self._note_figures()
            return True
        figures, advanced = self._figures()
        if not figures.new or self.mark.call.kind == "action":
            return False  # a repeated action gets a new id each time, and makes a duplicate
        return advanced or acted_since or (not failed and self._is_bare())

    def _first_is_news(self) -> bool:
        reading, mark = self.reading, self.mark
        if mark.feedback.outcome == "failed":
            has_new_words = reading.new > 0
        else:
            is_a_find = mark.call.kind == "search" and mark.feedback.outcome == "ok"
            has_new_words = reading.share > NEW_SHARE or reading.new >= _NEW_GRAMS
            has_new_words |= is_a_find and reading.is_unheard_of
        if reading.bulk_is_new or (has_new_words and not self._is_old_complaint()):
            self._note_figures()
            return True
        figures, _ = self._figures()
        self.has_new_figures = bool(figures.new)
        return not mark.feedback.failed and figures.share >= _NEW_FIGURES_SHARE

    def _gain_without_news(self, previous_arguments: str) -> Gain:
        """For a new call that got a familiar answer."""
        mark, call = self.mark, self.mark.call
        sources = [self.history.task, *self.history.sources]
        is_question = call.kind == "search" and call.is_phrase
        could_be_item = not (call.pages or is_question) and len(call.text) <= _SCRIPT_SIZE
        mark.listed = could_be_item and is_next_in_list(previous_arguments, call.text, sources)
        items = changed_items(previous_arguments, call.text)
        # A receipt that names the one thing that changed in the call shows a list being worked.
        is_named = len(items) == 1 and items[0].isalpha() and f" {items[0]}" in self.result
        mark.listed |= is_named and call.kind in ("run", "action") and not mark.feedback.failed
        if mark.feedback.failed:
            sweeps = self.has_new_figures and differ_in_numbers(previous_arguments, call.text)
            eliminates = mark.listed and mark.feedback.cause == "other"
            mark.narrows = sweeps or eliminates or narrows(previous_arguments, call.text)
        elif self._is_work(items):
            mark.listed |= narrows(previous_arguments, call.text)
            return "change"
        elif len(self.result) > SHORT:
            mark.answer = self.history.answer_like(self.result, mark.answer)
        return "nothing"

    def _is_work(self, items: list[str]) -> bool:
        """Whether the call still did something, as the calls of a batch job do."""
        mark, call, size = self.mark, self.mark.call, len(self.result)
        if call.kind == "action":
            return mark.listed or mark.twin == call.key
        if mark.feedback.outcome == "silent":
            return True
        if self._names_its_number(items):
            return True
        if call.pages:
            return False
        if call.kind == "search":
            return mark.listed and size <= SHORT // 4
        next_item = mark.listed or all(any(map(str.isdigit, item)) for item in items)
        if size > SHORT:
            return next_item and call.kind == "run" and any(item in self.result for item in items)
        is_receipt = mark.feedback.outcome != "ok" or self.reading.size <= _RECEIPT_WORDS
        return next_item or is_receipt or len(call.text) > _SCRIPT_SIZE

    def _names_its_number(self, items: list[str]) -> bool:
        """Whether the result is about the numbered item that was asked for: "page 7 of 120"."""
        if len(self.result) > SHORT or not items or not all(map(_NUMBER.search, items)):
            return False
        # A longer result may merely quote the call, or number a page of old content.
        text = self.result if self._is_bare() else self.result.replace(self.mark.call.text, "")
        numbers = _NUMBER.findall(" ".join(items))
        is_named = set(numbers) <= set(_NUMBER.findall(text))
        return is_named and (self._is_bare() or not self.mark.call.pages)

    def _is_old_complaint(self) -> bool:
        """New words that only wrap a known wall, or are a search tool's way of saying no."""
        if self.mark.feedback.outcome == "miss" and self.mark.call.kind == "search":
            return len(self.result) <= SHORT // 3
        return self.known_wall and len(self.result) <= SHORT

    def _is_bare(self) -> bool:
        return self.reading.size <= _BARE_VALUE_WORDS

    def _figures(self) -> tuple[Figures, bool]:
        reading, mark = self.reading, self.mark
        parts, unseen = reading.parts, reading.unseen_parts
        figures = new_figures(parts, unseen, mark.call, self.seen, is_scrubbed=reading.is_scrubbed)
        advanced = self.trends.advance(mark.call.key, figures, tallies_only=mark.feedback.failed)
        return figures, advanced

    def _note_figures(self) -> None:
        """So that the next result can be held against them. For a long one that costs too much."""
        if 0 < len(self.reading.unseen_parts) <= _NOTED_PARTS and len(self.result) <= SHORT // 2:
            self._figures()
