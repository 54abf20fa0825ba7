"""The steps of a run, one a line, with repeats replaced by references."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache, partial

from loopjudge.judge.case import Case
from loopjudge.judge.llm.evidence.differences import History, Shown, chant_remark
from loopjudge.judge.llm.evidence.line import Line
from loopjudge.judge.llm.evidence.quoting import flatten, quote, spell_args
from loopjudge.judge.llm.secrets import Masker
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
        self._name = cache(partial(_spell_name, masker))
        self._sole_keys = _sole_keys(case.steps.values())
        self._lines: list[Line] = []
        self._below = ""

    def choose(self, numbers: Iterable[int]) -> None:
        self._args, self._results = History("args"), History("result")
        self._said, self._heard = History("words", compare=False), History("words")
        self._shown: set[tuple[object, ...]] = set()
        self._introduced: set[str | None] = set()
        self._lines, previous = [], 0
        chosen = sorted(numbers)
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

    def _line(self, number: int, above: str) -> Line:
        step = self._case.steps[number]
        args, said = self._mask(spell_args(step.args)), self._mask(step.reasoning).strip()
        head = [f"{number}.", *self._circumstances(number), self._name(step.tool)]
        key = self._sole_keys.get(step.tool)
        if key and args.startswith(f'{key}="'):
            args = args[len(key) + 2 :].removesuffix('"')
            head += [] if step.tool in self._introduced else [f"(takes {self._name(key)})"]
            self._introduced.add(step.tool)
        shown_said = self._said.show(number, said) if said else None
        if shown_said and (remark := chant_remark(said)):
            shown_said = Shown(shown_said.flat, remark=remark)
        return Line(
            above=above,
            heard=[
                (_HEARD[message.kind], self._heard.show(number, self._mask(message.text)))
                for message in step.heard[-_MOST_MESSAGES:]
            ],
            head=" ".join(filter(None, head)),
            args=self._args.show(number, args, step.tool or "") if args else None,
            result=self._result(number, step, f"{step.tool} {args}"),
            said=shown_said,
            is_call=step.tool is not None,
            weight=self._weights.get(number, 1.0),
        )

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

    def _result(self, number: int, step: Step, call: str) -> Shown | str:
        if step.refused:
            return "refused by a guard, not run"
        if step.result is None:
            return "not recorded" if step.tool is not None else ""
        if not step.result.strip():
            return "empty"
        return self._results.show(number, self._mask(step.result), call)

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
        calls, results = len({i[:2] for i in identities}), len({i[2] for i in identities})
        return f"({span} not shown: {calls} distinct calls, {results} distinct results)"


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
    return step.tool, spell_args(step.args) if step.tool else step.reasoning, step.result
