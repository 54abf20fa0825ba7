"""What requests cost, and the cap on their sum."""

import importlib.util
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from loopjudge.config import Settings
from loopjudge.errors import JudgeError, UsageError

TYPICAL_OUTPUT_TOKENS = 600


class CostCapError(JudgeError):
    """`judge_max_cost` is spent, so no more requests are sent."""


@dataclass(frozen=True)
class Price:
    """US dollars a token."""

    input: float
    output: float

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return input_tokens * self.input + output_tokens * self.output


def find_price(settings: Settings, *, batch: bool = False) -> Price | None:
    """The user's prices, else those in litellm's table."""
    rates = []
    for side, given in (("input", settings.input_price), ("output", settings.output_price)):
        if given is not None:
            rates.append(given / 1e6)
            continue
        listed, name = _listing(settings.model or ""), f"{side}_cost_per_token"
        if listed.get(name) is None:
            return None
        rates.append((batch and listed.get(f"{name}_batches")) or listed[name])
    return Price(*rates)


@cache
def _listing(model: str) -> dict[str, Any]:
    """Read from the file, because importing litellm takes seconds and a dry run sends nothing."""
    spec = importlib.util.find_spec("litellm")
    path = Path(spec.origin or "" if spec else "").parent
    try:
        table = orjson.loads((path / "model_prices_and_context_window_backup.json").read_bytes())
    except OSError:
        return {}
    provider, _, name = model.partition("/")
    bare = table.get(name, {})
    return dict(
        table.get(model) or (bare if bare.get("litellm_provider", "").startswith(provider) else {})
    )


class Spending:
    """Requests under way count at their estimate, so that many threads overshoot the cap by no
    more than one thread would."""

    def __init__(self, settings: Settings) -> None:
        self.spent = 0.0
        self.calls = 0
        self._cap = settings.judge_max_cost
        self._reserved: list[float] = []
        self._changed = threading.Condition()
        if self._cap is not None and find_price(settings) is None:
            raise UsageError(
                f"judge_max_cost is set, but the price of '{settings.model}' is not known: "
                "set input_price and output_price (USD for a million tokens)"
            )

    @contextmanager
    def request(self, estimate: float) -> Iterator[None]:
        with self._changed:
            while self._cap is not None and self.spent + sum(self._reserved) >= self._cap:
                if not self._reserved:
                    raise CostCapError(f"the judge's cost cap of ${self._cap:g} is spent")
                self._changed.wait()
            self._reserved.append(estimate)
            self.calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._reserved.remove(estimate)
                self._changed.notify_all()

    def add(self, cost: float | None) -> None:
        with self._changed:
            self.spent += cost or 0.0
