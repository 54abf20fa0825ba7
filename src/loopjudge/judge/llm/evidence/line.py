"""One step of the timeline, ready to be written at any width."""

from collections.abc import Iterator
from dataclasses import dataclass

from loopjudge.judge.llm.evidence.excerpt import WIDEST
from loopjudge.judge.llm.evidence.history import Shown

_LEAST_SAID = 70
"""The agent's commentary is worth less than its calls, and nothing when cut shorter than this."""


@dataclass(frozen=True, slots=True)
class Line:
    above: str
    """A note on the steps left out before this one."""
    heard: list[tuple[str, Shown]]
    head: str
    args: Shown | None
    result: Shown | str
    said: Shown | None
    chant: str
    """A note on a message that repeats itself."""
    is_call: bool
    weight: float

    def render(self, base: float) -> Iterator[str]:
        width = min(int(base * self.weight), WIDEST)
        if self.above:
            yield self.above
        for kind, message in self.heard:
            yield f"({kind}: {message.render(min(max(width, int(base * 1.5)), WIDEST))})"
        if not self.is_call:
            said = self.said.render(min(width * 3 // 2, WIDEST)) if self.said else "nothing"
            parts = [self.head, "no call, said", said]
        else:
            parts = [self.head, self.args.render(width) if self.args else ""]
        if self.result:
            result = self.result
            parts += ["->", result if isinstance(result, str) else result.render(width)]
        if self.is_call and self.said and width // 2 >= _LEAST_SAID:
            parts += ["| said first:", self.said.render(width // 2)]
        yield " ".join(filter(None, [*parts, self.chant]))
