"""Running totals of a run. The difference of two says what was used between them."""

from typing import NamedTuple

from loopjudge.trace import Step

_CHARACTERS_A_TOKEN = 4


class Usage(NamedTuple):
    steps: int = 0
    turns: int = 0
    requested: int = 0
    executed: int = 0
    tokens: int = 0
    unmetered_turns: int = 0
    """Turns whose tokens are estimated from their text."""
    cost: float = 0.0
    priced_turns: int = 0
    time: float | None = None
    group: str | None = None

    def after(self, step: Step) -> "Usage":
        new_turn = not step.replayed and (step.group is None or step.group != self.group)
        unmetered = new_turn and step.tokens is None
        is_call = step.tool is not None
        return Usage(
            self.steps + 1,
            self.turns + new_turn,
            self.requested + (is_call and not step.replayed),
            self.executed + (is_call and not step.refused),
            self.tokens + (_estimate_tokens(step) if unmetered else step.tokens or 0),
            self.unmetered_turns + unmetered,
            self.cost + (step.cost or 0.0),
            self.priced_turns + (step.cost is not None),
            step.time,
            step.group,
        )

    def less(self, used: "Usage") -> "Usage":
        """The totals as they were before some steps, as far as can be told."""
        counts = [max(getattr(self, n) - getattr(used, n), 0) for n in self._fields[:-2]]
        return Usage._make([*counts, None, None])


def _estimate_tokens(step: Step) -> int:
    """A floor: the step's own text, without the context that is sent again with it."""
    values = step.args.values() if isinstance(step.args, dict) else [step.args]
    arguments = sum(len(value) if isinstance(value, str) else 8 for value in values)
    return (arguments + len(step.reasoning) + len(step.result or "")) // _CHARACTERS_A_TOKEN + 1
