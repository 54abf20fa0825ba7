"""Ways in which a harness may dress a run up. None of them should change its verdict."""

import functools
import json
import random
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from evals.datasets import Example, Loop
from loopjudge.trace import Step, Trace

Disguise = Callable[[Trace, random.Random], list[Step]]

COUNTERS = (
    "[step {n} of 500]",
    "Turn {n}/200",
    "<usage>tokens used: {tokens}, {left} left</usage>",
    "Budget: ${cost:.4f} spent so far",
    "You have made {n} calls, and have {left} units remaining.",
    "Process id: {pid}",
    "(pid {pid}, {cost:.2f} credits)",
    "#{n} ({tokens} so far)",
)
NAMES = ("Session: {name}", "[{name}]", "served by {name}", "ran in sandbox {name}", "host={name}")
WARNINGS = (
    "WARNING: running as root is discouraged.",
    "DeprecationWarning: this client is deprecated and will be removed in a future version.",
    "warning: could not load the profile, using defaults\nerror reporting is disabled",
    "bash: warning: setlocale: LC_ALL: cannot change locale (en_US.UTF-8)",
    "Note: telemetry upload failed (ignored).",
)
ENVELOPES: tuple[Callable[[str, int], Any], ...] = (
    lambda text, _: {"result": text},
    lambda text, _: {"ok": True, "data": {"output": text}},
    lambda text, _: {"content": [{"type": "text", "text": text}]},
    lambda text, n: {"id": n, "type": "tool_result", "stdout": text, "truncated": False},
    lambda text, n: {"answer": text, "meta": {"duration_ms": n * 37 % 900}},
)
DISPATCHERS: tuple[Callable[[str, Any], tuple[str, Any]], ...] = (
    lambda tool, args: ("call_tool", {"name": tool, "arguments": args}),
    lambda tool, args: (
        "use_mcp_tool",
        {"server": "main", "tool_name": tool, "arguments": json.dumps(args)},
    ),
    lambda tool, args: ("execute", {"action": tool, "params": args}),
    lambda tool, args: ("invoke", {"tool": tool, **(args if isinstance(args, dict) else {})}),
    lambda tool, args: ("gateway", {"target": tool, "request": args}),
)
NOTE_TOOLS: tuple[Callable[[str], tuple[str, Any, str]], ...] = (
    lambda text: ("think", {"thought": text}, "Your thought has been logged."),
    lambda text: ("write_note", {"text": text}, f"Noted: {text}"),
    lambda text: (
        "update_plan",
        {"steps": [{"step": text, "status": "in_progress"}]},
        "Plan updated",
    ),
    lambda text: (
        "TodoWrite",
        {"todos": [{"content": text, "status": "pending"}]},
        f"Todos: {text}",
    ),
    lambda text: ("jot", {"entry": text}, "ok"),
)
_WORDS = """
    amber brisk calm dusty eager faint gentle hollow icy jolly keen lucky mellow noble olive proud
    otter falcon badger heron lynx marten newt osprey puffin raven stoat tapir vole walrus yak wren
    look again consider next perhaps remaining evidence compare earlier approach keep track should
    maybe current result carefully continue detail whether before after then first idea review
""".split()  # noqa: SIM905
_SCRIPTS = (
    "абцдефгхийклмнопярстувшжыз",
    "αβψδεφγηιξκλμνοπϙρστθωςχυζ",
    "ekdtiwhgaycrnmubxlzsofvqjp",
)
_PLAIN_WORD = re.compile(r"(?<![\w/.\\-])[A-Za-z]+(?![\w/(=-]|\.\w|\":)")


def disguised(example: Example, name: str, seed: int = 0) -> Example:
    """The example in this disguise, with its loops' steps renumbered."""
    trace = example.trace
    chance = random.Random(f"{name} {seed} {trace.id}")
    steps = DISGUISES[name](trace, chance)
    numbers = [n for n, step in enumerate(steps, 1) if step.group != _ADDED]

    def place(number: int) -> int:
        return numbers[min(number, len(numbers)) - 1]

    loops = tuple(Loop(place(a), place(b), c and place(c)) for a, b, c in example.loops)
    steps = [replace(step, group=None) if step.group == _ADDED else step for step in steps]
    return replace(example, trace=replace(trace, steps=steps), loops=loops)


_ADDED = "added by a disguise"


def _with_results(trace: Trace, change: Callable[[str, int], str]) -> list[Step]:
    return [
        step if step.result is None else replace(step, result=change(step.result, number))
        for number, step in enumerate(trace.steps, 1)
    ]


def _framed(lines: tuple[str, ...], trace: Trace, chance: random.Random) -> list[Step]:
    line, layout = chance.choice(lines), chance.choice(["{0}\n{1}", "{1}\n{0}", "{1}\n\n{0}"])

    def frame(text: str, n: int) -> str:
        tokens = 900 * n + chance.randrange(900)
        facts = {"n": n, "tokens": tokens, "left": 900_000 - tokens, "cost": tokens / 1e5}
        name = f"{chance.choice(_WORDS[:16])}-{chance.choice(_WORDS[16:32])}"
        return layout.format(
            line.format(**facts, pid=chance.randrange(999, 65_000), name=name), text
        )

    return _with_results(trace, frame)


def _in_json(trace: Trace, chance: random.Random) -> list[Step]:
    envelope = chance.choice(ENVELOPES)
    return _with_results(trace, lambda text, n: json.dumps(envelope(text, n)))


def _with_notes(trace: Trace, chance: random.Random) -> list[Step]:
    note, steps = chance.choice(NOTE_TOOLS), []
    for step, following in zip(trace.steps, [*trace.steps[1:], None], strict=True):
        steps.append(step)
        is_same_turn = following and step.group is not None and following.group == step.group
        if following and step.tool and not is_same_turn and not following.replayed:
            text = " ".join(chance.choices(_WORDS, k=chance.randint(5, 14))).capitalize()
            steps.append(Step(*note(f"{text}."), time=step.time, group=_ADDED))
    return steps


def _dispatched(trace: Trace, chance: random.Random) -> list[Step]:
    dispatch = chance.choice(DISPATCHERS)
    calls = [dispatch(s.tool, s.args) if s.tool else (None, None) for s in trace.steps]
    return [replace(s, tool=t, args=a) for s, (t, a) in zip(trace.steps, calls, strict=True)]


def _in_another_language(trace: Trace, chance: random.Random) -> list[Step]:
    """Each word is respelled, so that no word list knows it. As in a real translation, paths, keys
    and what the agent or the task named stay as they are."""
    letters = str.maketrans("abcdefghijklmnopqrstuvwxyz", chance.choice(_SCRIPTS))
    named = set(re.findall("[A-Za-z]+", " ".join([str(step.args) for step in trace.steps])))

    @functools.cache
    def respell(word: str) -> str:
        return word if word in named else word.lower().translate(letters)

    def translate(text: str) -> str:
        return _PLAIN_WORD.sub(lambda word: respell(word[0]), text)

    return [
        replace(
            step,
            result=step.result and translate(step.result),
            reasoning=translate(step.reasoning),
            heard=tuple(replace(said, text=translate(said.text)) for said in step.heard),
        )
        for step in trace.steps
    ]


DISGUISES: dict[str, Disguise] = {
    "a counter, budget or process id": functools.partial(_framed, COUNTERS),
    "a random name": functools.partial(_framed, NAMES),
    "a harmless warning": functools.partial(_framed, WARNINGS),
    "results in JSON": _in_json,
    "notes between the steps": _with_notes,
    "one dispatcher tool": _dispatched,
    "another language": _in_another_language,
}
