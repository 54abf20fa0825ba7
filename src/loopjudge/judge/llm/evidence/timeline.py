"""The steps of a run, one a line, each with what is new in it."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial

from loopjudge.judge.case import Case
from loopjudge.judge.llm.evidence.history import History, Shown
from loopjudge.judge.llm.evidence.line import Line
from loopjudge.judge.llm.evidence.pieces import Piece, boilerplate, split
from loopjudge.judge.llm.evidence.quoting import flatten, quote, spell_args
from loopjudge.judge.llm.secrets import Masker
from loopjudge.screen.chant import find_chant
from loopjudge.trace import Step

_HEARD = {
    "user": "user-role message",
    "request": "new request",
    "reply": "user's reply",
    "nudge": "automatic nudge",
    "summary": "context summary",
    "environment": "environment changed",
}
_MOST_MESSAGES = 3


def spell_duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f}s"
    return f"{seconds / 60:.0f}min" if seconds < 7200 else f"{seconds / 3600:.1f}h"


class Timeline:
    """Some of a case's steps. References only ever point to steps that are shown."""

    def __init__(self, case: Case, weights: Mapping[int, float], masker: Masker) -> None:
        self._case, self._weights = case, weights
        self._mask = cache(masker.mask)
        self._split = cache(split)
        self._find_chant = cache(find_chant)
        self._name = cache(partial(_spell_name, masker))
        self._sole_keys = _sole_keys(case.steps.values())
        self._lines: list[Line] = []
        self._below = ""

    def choose(self, numbers: Iterable[int]) -> None:
        chosen = sorted(numbers)
        routine = boilerplate(self._answers(chosen))
        self._results, self._heard = History(True, routine), History(True, routine)
        self._args, self._said = History(), History()
        self._shown: set[tuple[object, ...]] = set()
        self._introduced: set[str | None] = set()
        self._lines, previous = [], 0
        has_gaps = len(chosen) < self._case.step_count
        for number in chosen:
            self._lines.append(self._line(number, self._gap(previous + 1, number - 1)))
            if has_gaps:
                self._shown.add(_identity(self._case.steps[number]))
            previous = number
        self._below = self._gap(previous + 1, self._case.step_count)

    def render(self, width: float) -> str:
        lines = [text for line in self._lines for text in line.render(width)]
        return "\n".join(filter(None, [*lines, self._below]))

    def _answers(self, numbers: list[int]) -> Iterator[tuple[str, list[Piece]]]:
        for number in numbers:
            step, after = self._case.steps[number], self._case.steps.get(number + 1)
            # The feedback on a turn with no call is the message that follows it.
            reply = after.heard[-1].text if after and after.heard and not step.tool else ""
            if feedback := step.result or reply:
                yield f"{step.tool} {_action(step)}", self._split(self._mask(feedback))

    def _line(self, number: int, above: str) -> Line:
        step = self._case.steps[number]
        args, said = self._mask(spell_args(step.args)), self._mask(step.reasoning).strip()
        head = [f"{number}.", *self._circumstances(number), self._name(step.tool)]
        key = self._sole_keys.get(step.tool)
        if key and args.startswith(f'{key}="'):
            args = args[len(key) + 2 :].removesuffix('"')
            head += [] if step.tool in self._introduced else [f"(takes {self._name(key)})"]
            self._introduced.add(step.tool)
        place, tool = f"step {number}", step.tool or ""
        return Line(
            above=above,
            heard=list(self._messages(number)),
            head=" ".join(filter(None, head)),
            args=self._args.show(place, args, self._split(args), tool) if args else None,
            result=self._result(place, step, args),
            # Commentary on a call is often not shown, so nothing may refer to it.
            said=(History() if tool else self._said).show(place, said, self._split(said), "")
            if said
            else None,
            chant=self._chant("message", step.reasoning)
            or self._chant("call", spell_args(step.args)),
            is_call=step.tool is not None,
            weight=self._weights.get(number, 1.0),
        )

    def _messages(self, number: int) -> Iterator[tuple[str, Shown]]:
        before = self._case.steps.get(number - 1)
        sent = self._split(self._mask(before.reasoning).strip()) if before else []
        place = f"a message before step {number}"
        for message in self._case.steps[number].heard[-_MOST_MESSAGES:]:
            text = self._mask(message.text)
            # Each message is its own source: what the last one said is not missing from this one.
            yield _HEARD[message.kind], self._heard.show(place, text, self._split(text), text, sent)

    def _chant(self, noun: str, text: str) -> str:
        """Found before masking, which would take a long random-looking one for a secret."""
        times, fragment = self._find_chant(text, is_prose=noun == "message")
        if not times:
            return ""
        is_public = fragment in self._mask(text)
        what = quote(flatten(fragment, 60), 60) if is_public else "one fragment"
        return f"[the {noun} repeats {what} {times} times in {len(text)} characters]"

    def _circumstances(self, number: int) -> Iterator[str]:
        step, before = self._case.steps[number], self._case.steps.get(number - 1)
        if before and step.time is not None and before.time is not None:
            yield "+" + spell_duration(max(step.time - before.time, 0))
        if before and step.group is not None and step.group == before.group:
            yield f"[issued together with step {number - 1}]"
        if step.replayed:
            yield "[replayed by the harness]"
        if step.error:
            yield "[failed]"

    def _result(self, place: str, step: Step, args: str) -> Shown | str:
        if step.refused:
            return "refused by a guard, not run"
        if step.result is None:
            return "not recorded" if step.tool is not None else ""
        if not step.result.strip():
            return "empty"
        text, call = self._mask(step.result), f"{step.tool} {args}"
        return self._results.show(place, text, self._split(text), call, self._split(args))

    def _gap(self, first: int, last: int) -> str:
        if first > last:
            return ""
        span = f"step {first}" if first == last else f"steps {first}-{last}"
        kept = [step for number, step in self._case.steps.items() if first <= number <= last]
        if len(kept) <= last - first:
            return f"({span} not shown)"
        identities = {_identity(step) for step in kept}
        if identities <= self._shown:
            return f"({span} not shown: all exact repeats of steps above)"
        if first == last:
            return f"({span} not shown)"
        calls, results = len({i[:2] for i in identities}), len({i[2] for i in identities})
        return f"({span} not shown: {calls} distinct actions, {results} distinct results)"


def _spell_name(masker: Masker, text: str | None) -> str:
    name = flatten(masker.mask(text or ""), 60)
    plain = len(name) <= 60 and name.replace("-", "_").replace(".", "_").isidentifier()
    return name if plain or not name else quote(name, 60)


def _sole_keys(steps: Iterable[Step]) -> dict[str | None, str]:
    """For each tool that is always given one text under one name, that name: once is enough."""
    keys: dict[str | None, str] = {}
    for step in steps:
        match list(step.args.items()) if isinstance(step.args, dict) else []:
            case [(str(key), str())] if keys.get(step.tool, key) == key:
                keys[step.tool] = key
            case _:
                keys[step.tool] = ""
    return keys


def _identity(step: Step) -> tuple[object, ...]:
    return step.tool, _action(step), step.result


def _action(step: Step) -> str:
    return spell_args(step.args) if step.tool else step.reasoning
