"""The steps of a live run that are kept as evidence for a judge."""

import dataclasses
from itertools import islice
from typing import Any

from loopjudge.safe_text import clip
from loopjudge.trace import Message, Step

_LATEST = 60
_OPENING = range(-3, 12)
"""Kept round the start of an open episode, however long it runs."""
_TEXT_SIZE = 2000
_MOST_ITEMS = 40
_DEEPEST = 4


class Window:
    def __init__(self) -> None:
        self.steps: dict[int, Step] = {}
        self.heard: tuple[Message, ...] = ()

    def hear(self, message: Message) -> None:
        self.heard = (*self.heard[-_MOST_ITEMS:], _shorten_message(message))

    def add(self, number: int, step: Step, episode_start: int | None) -> None:
        """Keep a step that has been shortened."""
        if self.heard:
            step = dataclasses.replace(step, heard=(*self.heard, *step.heard))
        self.steps[number], self.heard = step, ()
        for old in list(islice(self.steps, max(len(self.steps) - _LATEST, 0))):
            if episode_start is None or old - episode_start not in _OPENING:
                del self.steps[old]


def shorten(step: Step) -> Step:
    if _is_small(step):
        return step
    return dataclasses.replace(
        step,
        args=_shorten(step.args),
        result=step.result and clip(step.result, _TEXT_SIZE),
        reasoning=clip(step.reasoning, _TEXT_SIZE),
        heard=tuple(map(_shorten_message, step.heard)),
    )


def _is_small(step: Step) -> bool:
    values = step.args.values() if isinstance(step.args, dict) else [step.args]
    for value in (step.result, step.reasoning, *values):
        if len(value) > _TEXT_SIZE if isinstance(value, str) else isinstance(value, dict | list):
            return False
    return len(values) <= _MOST_ITEMS and not step.heard


def _shorten_message(message: Message) -> Message:
    return Message(message.kind, clip(message.text, _TEXT_SIZE))


def _shorten(value: Any, depth: int = 0) -> Any:
    if isinstance(value, str):
        return clip(value, _TEXT_SIZE >> depth // 2)
    if not isinstance(value, dict | list):
        return value
    if depth >= _DEEPEST:
        return "…"
    if isinstance(value, list):
        return [_shorten(item, depth + 1) for item in value[:_MOST_ITEMS]]
    return {name: _shorten(item, depth + 1) for name, item in list(value.items())[:_MOST_ITEMS]}
