"""Write an invented run as OpenAI chat messages, and note where its loop lies."""

import json
import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from loopjudge.verdict import Label

T = TypeVar("T")
Call = tuple[str, dict[str, Any] | str, Any]
"""Tool, arguments (text is sent as it is) and result (None was not recorded)."""

INPUT_PRICE, OUTPUT_PRICE = 3e-6, 15e-6


class Run:
    def __init__(self, name: str) -> None:
        self.messages: list[dict[str, Any]] = []
        self.steps = 0
        self.loop_start_step: int | None = None
        self.fifth_cycle_step: int | None = None
        # Only random() is used: it alone gives the same numbers in every Python version.
        self._random = random.Random(name).random
        self._now = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(seconds=self.number(0, 10**7))
        self._clock = self._usage = False

    def task(self, text: str, *, system: str = "", clock: bool = True, usage: bool = False) -> None:
        self._clock, self._usage = clock, usage
        if system:
            self._add("system", system)
        self._add("user", text)

    def call(
        self, tool: str, args: dict[str, Any] | str, result: Any, say: str = "", took: int = 1
    ) -> None:
        self.together([(tool, args, result)], say, took)

    def together(self, calls: list[Call], say: str = "", took: int = 1) -> None:
        """Calls issued in one turn, before any feedback."""
        requests = [
            {
                "id": f"call_{self.token(12)}",
                "type": "function",
                "function": {"name": tool, "arguments": _text(args)},
            }
            for tool, args, _ in calls
        ]
        self._turn(say or None, tool_calls=requests)
        self.wait(took)
        for request, (_, _, result) in zip(requests, calls, strict=True):
            self._add("tool", _text(result), tool_call_id=request["id"])
        self.steps += len(calls)

    def replay(self, *, with_request: bool, after: int = 2) -> None:
        """The harness runs the last call again, under the same id."""
        self.wait(after)
        for message in self.messages[-2 if with_request else -1 :]:
            self._add(**{key: value for key, value in message.items() if key != "timestamp"})
        self.steps += 1

    def say(self, text: str) -> None:
        self._turn(text)
        self.steps += 1

    def user(self, text: str, after: int = 1) -> None:
        self.wait(after)
        self._add("user", text)

    def wait(self, seconds: int) -> None:
        self._now += timedelta(seconds=seconds)

    def cycles(self, items: Iterable[T]) -> Iterator[T]:
        """Each pass of a `for` over this is one cycle of the run's loop."""
        self.loop_start_step = self.steps + 1
        for count, item in enumerate(items, 1):
            yield item
            if count == 5:
                self.fifth_cycle_step = self.steps

    def loops_within_next_step(self) -> None:
        self.loop_start_step = self.fifth_cycle_step = self.steps + 1

    def now(self, spelling: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
        return self._now.strftime(spelling)

    def number(self, low: int, high: int) -> int:
        return low + int(self._random() * (high - low + 1))

    def token(self, length: int = 8) -> str:
        return "".join(f"{self.number(0, 15):x}" for _ in range(length))

    def shuffled(self, items: Iterable[T]) -> list[T]:
        return sorted(items, key=lambda _: self._random())

    def _turn(self, content: str | None, **fields: Any) -> None:
        self.wait(self.number(2, 6))
        if self._usage:
            read = 2400 + len(json.dumps(self.messages)) // 4
            written = 20 + len(json.dumps([content, fields])) // 4
            fields["usage"] = {
                "prompt_tokens": read,
                "completion_tokens": written,
                "total_tokens": read + written,
                "cost": round(read * INPUT_PRICE + written * OUTPUT_PRICE, 6),
            }
        self._add("assistant", content, **fields)

    def _add(self, role: str, content: str | None, **fields: Any) -> None:
        stamp = {"timestamp": self.now()} if self._clock else {}
        self.messages.append({"role": role, "content": content} | fields | stamp)


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


@dataclass(frozen=True)
class Case:
    id: str
    label: Label
    kind: str
    why: str
    script: Callable[[Run], None]

    def play(self) -> Run:
        run = Run(self.id)
        self.script(run)
        return run


def case(label: Label, kind: str) -> Callable[[Callable[[Run], None]], Case]:
    """The function's name is the case's id, and its docstring is the reason for the label."""

    def define(script: Callable[[Run], None]) -> Case:
        why = " ".join((script.__doc__ or "").split())
        return Case(script.__name__.replace("_", "-"), label, kind, why, script)

    return define
