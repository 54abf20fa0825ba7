"""The screen's main question: did this step bring anything new?"""

from dataclasses import dataclass, field

import numpy as np

from loopjudge.screen import vocabulary
from loopjudge.screen.arguments import changed_items, narrows
from loopjudge.screen.calls import Call, read_call
from loopjudge.screen.feedback import SHORT, Feedback, read_feedback
from loopjudge.screen.figures import Trends, new_figures
from loopjudge.screen.history import History, PastCall
from loopjudge.screen.marks import Gain, Mark
from loopjudge.screen.memory import Seen
from loopjudge.screen.reading import Reading, read_result
from loopjudge.screen.words import SIZE_CAP, key_of, sample, split_words, trigrams
from loopjudge.trace import Step

_NO_CALL = Call(key=0, kind="talk", text="")
_NEW_SHARE = 0.05
_NEW_GRAMS = 12
_NEW_FIGURES_SHARE = 0.3
_BARE_VALUE_WORDS = 8
_ANNOUNCEMENT_WORDS = 45
_SCRIPT_SIZE = 400


@dataclass(slots=True)
class Novelty:
    history: History = field(default_factory=History)
    trends: Trends = field(default_factory=Trends)
    seen: Seen = field(default_factory=Seen)

    def is_news(self, text: str) -> bool:
        """Whether a message tells the agent something it has not been told."""
        grams = trigrams(split_words(sample(text)))
        news = np.count_nonzero(self.seen.add(grams)) > _NEW_SHARE * len(grams)
        if news:
            self.history.note_source(text)
        return bool(news)

    def mark(self, step: Step, number: int) -> Mark:
        if step.tool is None and not step.error:
            return self._mark_talk(step)
        history = self.history
        call = _NO_CALL if step.tool is None else read_call(step.tool, step.args)
        mark = Mark(step.tool or "", call, read_feedback(step, call))
        past = history.calls.get(call.key)
        mark.repeated = past is not None
        mark.retraces = past is not None and past.after == history.last_calls[1]
        mark.flips = call.key == history.last_calls[0] != history.last_calls[1] and (
            call.kind in ("action", "edit", "delegate")
        )
        record = history.note_call(call, number)
        if call.kind == "edit":
            mark.twin = history.twin_of(call)
            mark.undoes = mark.repeated and history.last_edit != call.key
            history.last_edit = call.key
        if step.result is None or mark.feedback.outcome == "hidden":
            mark.gain = _unseen_gain(mark)
        else:
            mark.gain = self._gain(step.result, mark, past, record)
        if mark.gain == "change":
            history.changes += 1
        elif mark.gain == "information":
            history.note_source(step.result or "")
        return mark

    def _mark_talk(self, step: Step) -> Mark:
        """A short turn announces work; a long one, or one with code or figures, delivers some."""
        words = split_words(sample(step.reasoning))
        delivers = len(words) > _ANNOUNCEMENT_WORDS or "```" in step.reasoning
        is_new = delivers and not self.history.repeats_message(words)
        is_new = is_new and self.is_news(step.reasoning)
        is_new |= bool(step.result) and self.is_news(step.result or "")
        return Mark("", _NO_CALL, Feedback("ok"), "information" if is_new else "nothing")

    def _gain(self, result: str, mark: Mark, past: PastCall | None, record: PastCall) -> Gain:
        call, outcome = mark.call, mark.feedback.outcome
        record.result = key_of(result)
        record.answered = outcome != "pending" and mark.feedback.cause != "transient"
        reading = read_result(result, call, self.seen)
        record.states = (past.states[1] if past else 0, reading.state)
        mark.flips |= past is not None and past.states[0] == reading.state != past.states[1]
        mark.answer = reading.state
        previous = self.history.swap_arguments(mark.tool, call)
        known_wall = False
        if mark.feedback.complaint:
            mark.blocker, known_wall = self.history.blocker_of(mark.feedback)
        if call.kind == "delegate" and self._defers(result, call):
            mark.defers = True
            return "nothing"
        if call.kind == "wait" and outcome != "failed" and len(reading.words) <= _BARE_VALUE_WORDS:
            return "nothing"
        failed = record.failed = outcome in ("failed", "miss")
        if call.kind == "edit" and not failed:
            if not mark.repeated and mark.twin == call.key:
                return "change"
            # The file's echo shifts as duplicates pile up, so only a new output counts.
            return "information" if reading.share > 0.3 else "nothing"
        is_news = self._words_are_news(reading, mark) and not (known_wall and len(result) <= SHORT)
        if past is not None and past.result == record.result:
            return "nothing"
        if past is not None and past.failed and not failed and not mark.flips:
            return "information"
        if outcome == "miss" and call.kind == "search" and len(result) <= SHORT // 3:
            is_news = False  # the tool's way of saying no
        if is_news and len(result) > SHORT:
            return "information"
        if self._figures_are_news(reading, mark, past) or is_news:
            return "information"
        if len(result) > SIZE_CAP and past is not None:
            return "information"  # the raw hash differs, somewhere outside the sample
        if past is not None:
            return "nothing"
        items = changed_items(previous, call.text)
        mark.listed = not call.pages and self.history.lists(items)
        if failed:
            mark.narrows = narrows(previous, call.text)
        elif _is_work(result, reading, mark, items):
            return "change"
        elif len(result) > SHORT:
            mark.answer = self.history.answer_like(reading.words, mark.answer)
        return "nothing"

    def _words_are_news(self, reading: Reading, mark: Mark) -> bool:
        if mark.repeated or mark.feedback.outcome == "failed":
            return reading.new > 0
        return reading.share > _NEW_SHARE or reading.new >= _NEW_GRAMS

    def _figures_are_news(self, reading: Reading, mark: Mark, past: PastCall | None) -> bool:
        figures = new_figures(reading.parts, reading.unseen_parts, reading.echo, self.seen)
        failed = mark.feedback.outcome in ("failed", "miss")
        advanced = self.trends.advance(mark.call.key, figures, tallies_only=failed)
        if not figures.new:
            return False
        if past is None:
            return not failed and figures.share >= _NEW_FIGURES_SHARE
        if mark.call.kind == "action":
            return False  # each repeat gets a new id, and makes a duplicate
        is_bare_value = not failed and len(reading.words) <= _BARE_VALUE_WORDS
        return advanced or is_bare_value or self.history.changes > past.changes

    def _defers(self, reply: str, call: Call) -> bool:
        others = [name for name in self.history.recipients if name != call.recipient]
        self.history.recipients = (*others[-3:], call.recipient)
        if len(reply) > SHORT // 2:
            return False
        words, asked = split_words(reply), set(split_words(call.text))
        if any(not word.isalpha() and word.isascii() and word not in asked for word in words):
            return False  # it gives a figure
        names_another = any(name and name in reply.lower() for name in others)
        if others and reply.lower().startswith("please"):
            return True
        return names_another or vocabulary.DEFERRAL.occur_in(vocabulary.Wording(reply))


def _unseen_gain(mark: Mark) -> Gain:
    """With no result to read, a new call gets the benefit of the doubt."""
    if mark.repeated or mark.call.kind == "wait":
        return "nothing"
    return "change" if mark.call.kind in ("edit", "action") else "information"


def _is_work(result: str, reading: Reading, mark: Mark, items: list[str]) -> bool:
    """Whether a new call that got a familiar answer still did something, as in batch work."""
    kind = mark.call.kind
    if kind == "action" or mark.feedback.outcome == "silent":
        return bool(mark.call.text.strip())
    if mark.call.pages:
        return False
    if kind == "search":
        return mark.listed and len(result) <= SHORT // 4
    next_item = mark.listed or all(any(map(str.isdigit, item)) for item in items)
    if len(result) > SHORT:
        return next_item and kind == "run" and any(item in result for item in items)
    is_receipt = mark.feedback.outcome != "ok" or len(reading.words) < 4
    return next_item or is_receipt or len(mark.call.text) > _SCRIPT_SIZE
