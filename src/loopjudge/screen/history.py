"""The bounded record of earlier calls, edits, blockers and sources that a step is held against."""

from dataclasses import dataclass, field

from loopjudge.screen.arguments import ARGUMENTS_COMPARED
from loopjudge.screen.calls import Call
from loopjudge.screen.feedback import Feedback
from loopjudge.screen.memory import remember
from loopjudge.screen.sketch import are_alike
from loopjudge.screen.words import BREAK, key_of, plain_words, sample, scrub

_MOST_CALLS = 200
_MOST_SITES = 8
_MOST_TOOLS = 16
_MOST_WALLS = 8
_MOST_SOURCES = 6
_SOURCE_SIZE = 4000
_NEW_SENTENCE = 40
_GENERIC = {BREAK, b"error", b"fatal", b"err", b"exception"}


@dataclass(slots=True)
class PastCall:
    step: int
    changes: int
    """How many changes the agent had made by then."""
    after: int
    """The key of the call before it."""
    result: int = 0
    """The hash of its raw result."""
    states: tuple[int, int] = (0, 0)
    """The hashes of the words of its last two results."""
    answered: bool = False
    failed: bool = False


@dataclass(slots=True)
class History:
    task: str = ""
    changes: int = 0
    calls: dict[int, PastCall] = field(default_factory=dict)
    last_calls: tuple[int, int] = (0, 0)
    last_edit: int = 0
    edits: dict[int, tuple[int, str, int]] = field(default_factory=dict)
    """For each site, the twin key, the text and the length of its latest edit."""
    answers: dict[int, str] = field(default_factory=dict)
    """Long results that told nothing new."""
    walls: dict[int, str] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    """The latest texts that brought information, where a list of work items may stand."""
    last_arguments: dict[int, str] = field(default_factory=dict)
    last_message: str = ""
    phrases: list[str] = field(default_factory=list)
    """The latest arguments that were plain phrases, such as queries."""
    recipients: tuple[str, ...] = ()
    deferrals: int = 0

    def note_call(self, call: Call, step: int) -> PastCall:
        record = PastCall(step, self.changes, self.last_calls[1])
        remember(self.calls, call.key, record, _MOST_CALLS)
        self.last_calls = (self.last_calls[1], call.key)
        return record

    def note_source(self, text: str) -> None:
        self.sources = [*self.sources[1 - _MOST_SOURCES :], sample(text, _SOURCE_SIZE)]

    def twin_of(self, call: Call) -> int:
        """The key of the first in a row of near-duplicate edits at this call's site."""
        text = sample(call.text, _SOURCE_SIZE)
        twin, earlier, length = self.edits.get(call.site, (0, "", 0))
        has_grown = len(call.text) > length + max(_NEW_SENTENCE, length // 30)
        if not earlier or has_grown or not are_alike(text, earlier):
            twin = call.key
        remember(self.edits, call.site, (twin, text, len(call.text)), _MOST_SITES)
        return twin

    def answer_like(self, result: str, key: int) -> int:
        """The key of a recent near-duplicate of this result, or else its own."""
        text = sample(result, _SOURCE_SIZE)
        key = next((known for known, old in self.answers.items() if are_alike(text, old)), key)
        remember(self.answers, key, text, _MOST_SOURCES)
        return key

    def rephrases(self, call: Call) -> bool:
        """Whether the call is a phrase made only of the words of the last few."""
        words = call.text[:ARGUMENTS_COMPARED].lower().split(" ")
        if len(words) < 3 or "\n" in call.text:
            return False
        known = set(" ".join(self.phrases).split(" "))
        self.phrases = [*self.phrases[1 - _MOST_SOURCES :], " ".join(words)]
        return known.issuperset(words)

    def repeats_message(self, text: str) -> bool:
        earlier, self.last_message = self.last_message, sample(text, _SOURCE_SIZE)
        return are_alike(self.last_message, earlier)

    def swap_recipient(self, recipient: str) -> list[str]:
        """Keep this delegate's name, and return those of the other recent ones."""
        others = [name for name in self.recipients if name != recipient]
        self.recipients = (*others[-3:], recipient)
        return others

    def blocker_of(self, feedback: Feedback, *, repeated: bool) -> tuple[int, bool]:
        """A key for the complaint, and whether it is a known wall: an error that ends as an earlier
        one does, whatever the client wrapped round it. The less is known of its cause, the more
        words must agree."""
        words = [word for word in plain_words(scrub(feedback.complaint)) if word not in _GENERIC]
        text = b" ".join(words).decode()
        agreeing = 3 if feedback.cause in ("permanent", "transient") else 6
        if feedback.outcome != "failed" or len(words) < agreeing:
            return key_of(text), False
        ending = b" ".join(words[-agreeing:]).decode()
        # The same call has the same wrapping, so any difference in its complaint is real.
        alike = (
            k for k, wall in self.walls.items() if wall in text or (ending in wall and not repeated)
        )
        known = next(alike, None)
        if known is None:
            remember(self.walls, key_of(text), text, _MOST_WALLS)
        return known or key_of(text), known is not None

    def swap_arguments(self, tool: str, call: Call) -> str:
        """Keep this call's arguments, and return those of the previous call to its tool, or to its
        program if it is a command."""
        key = key_of(f"{tool} {call.program}")
        previous = self.last_arguments.get(key, "")
        remember(self.last_arguments, key, call.text[:ARGUMENTS_COMPARED], _MOST_TOOLS)
        return previous
