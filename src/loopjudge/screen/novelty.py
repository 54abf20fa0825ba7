"""Holds each step against the run so far, and marks what is repeated in it."""

from dataclasses import dataclass, field

from loopjudge.screen.calls import Call, read_call
from loopjudge.screen.delegation import defers
from loopjudge.screen.feedback import Feedback, read_feedback
from loopjudge.screen.figures import Trends
from loopjudge.screen.gain import NEW_SHARE, Weighing
from loopjudge.screen.history import History, PastCall
from loopjudge.screen.marks import Gain, Mark
from loopjudge.screen.memory import Seen
from loopjudge.screen.reading import read_result
from loopjudge.screen.words import sample, split_words, trigrams
from loopjudge.trace import Step

_NO_CALL = Call(key=0, kind="talk", text="")
_ANNOUNCEMENT_WORDS = 45
_MESSAGE_SAMPLE = 1200


@dataclass(slots=True)
class Novelty:
    history: History = field(default_factory=History)
    trends: Trends = field(default_factory=Trends)
    seen: Seen = field(default_factory=Seen)

    def is_news(self, text: str) -> bool:
        """Whether a message tells the agent something it has not been told."""
        grams = trigrams(split_words(sample(text, _MESSAGE_SAMPLE)))
        news = len(self.seen.add(grams)) > NEW_SHARE * len(set(grams))
        if news:
            self.history.note_source(text)
        return news

    def mark(self, step: Step, number: int) -> Mark:
        if step.tool is None and not step.error:
            return Mark("", _NO_CALL, Feedback("ok"), self._gain_of_talk(step))
        history = self.history
        call = _NO_CALL if step.tool is None else read_call(step.tool, step.args)
        mark = Mark(step.tool or "", call, read_feedback(step, call))
        past = history.calls.get(call.key)
        self._mark_call(mark, past)
        record = history.note_call(call, number)
        if step.result is None or mark.feedback.outcome == "hidden":
            mark.gain = self._gain_unseen(mark)
        else:
            mark.gain = self._gain_of_result(step.result, mark, past, record)
        if mark.gain == "change" or (call.kind == "edit" and not mark.repeated):
            history.changes += 1
        if mark.gain == "information" and step.result:
            history.note_source(step.result)
        return mark

    def _mark_call(self, mark: Mark, past: PastCall | None) -> None:
        history, call = self.history, mark.call
        before_last, last = history.last_calls
        mark.repeated = past is not None
        mark.retraces = past is not None and past.after == last
        acts = call.kind in ("action", "edit", "delegate")
        mark.flips = acts and mark.retraces and call.key == before_last != last
        if call.kind in ("edit", "action"):
            mark.twin = history.twin_of(call)
        if call.kind == "edit":
            mark.undoes = mark.repeated and history.last_edit != call.key
            history.last_edit = call.key

    def _gain_of_talk(self, step: Step) -> Gain:
        """A short turn announces work; a long one, or one with code, delivers some."""
        text = step.reasoning
        excerpt = sample(text, _MESSAGE_SAMPLE)
        delivers = "```" in text or len(split_words(excerpt)) > _ANNOUNCEMENT_WORDS
        is_new = delivers and not self.history.repeats_message(excerpt) and self.is_news(excerpt)
        was_answered = bool(step.result) and self.is_news(step.result or "")
        return "information" if is_new or was_answered else "nothing"

    def _gain_unseen(self, mark: Mark) -> Gain:
        """With no result to read, a new call gets the benefit of the doubt."""
        if self.history.rephrases(mark.call) or mark.repeated or mark.call.kind == "wait":
            return "nothing"
        return "change" if mark.call.kind in ("edit", "action") else "information"

    def _gain_of_result(
        self, result: str, mark: Mark, past: PastCall | None, record: PastCall
    ) -> Gain:
        history, call, feedback = self.history, mark.call, mark.feedback
        reading = read_result(result, call, self.seen, repeated=mark.repeated)
        record.result = reading.raw
        record.states = (past.states[1] if past else 0, reading.state)
        record.answered = feedback.outcome != "pending" and feedback.cause != "transient"
        record.failed = feedback.failed
        mark.answer = reading.state
        mark.flips |= past is not None and past.states[0] == reading.state != past.states[1]
        known_wall = False
        if feedback.complaint:
            mark.blocker, known_wall = history.blocker_of(feedback, repeated=mark.repeated)
        if call.kind == "delegate":
            others = history.swap_recipient(call.recipient)
            mark.defers = defers(result, call, others, in_a_row=history.deferrals)
            history.deferrals = history.deferrals + 1 if mark.defers else 0
        weighing = Weighing(result, reading, mark, known_wall, history, self.trends, self.seen)
        return weighing.gain(past)
