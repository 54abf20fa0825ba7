"""The identity of a call, and what kind of thing it does."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import orjson

from loopjudge.screen import vocabulary
from loopjudge.screen.text import SIZE_CAP, key_of, sample

Kind = Literal["search", "read", "move", "edit", "action", "wait", "delegate", "run", "talk"]

_VERBS: tuple[tuple[Kind, frozenset[str]], ...] = (
    ("wait", vocabulary.WAIT_VERBS),
    ("edit", vocabulary.EDIT_VERBS),
    ("search", vocabulary.SEARCH_VERBS),
    ("move", vocabulary.MOVE_VERBS),
    ("read", vocabulary.READ_VERBS),
    ("action", vocabulary.ACTION_VERBS),
    ("delegate", vocabulary.DELEGATE_VERBS),
)
_NAME_PARTS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_NAME = re.compile(r"[^\W\d][\w.:/-]{0,79}").fullmatch
_PREAMBLE = re.compile(r"\s{0,20}(?:(?:cd|sleep) [^\n&;]{1,200}(?:&&|;)\s{0,20}){0,3}(?:sudo )?")
_OPENING_REMARKS = re.compile(r"(?:\s{0,20}# [^\n]*){1,20}\s{0,20}")
_FIRST_WORDS = re.compile(r"([\w-]{1,40})(?: ([a-z]{2,12})(?!\S))?")
_WRITES_A_FILE = re.compile(r"\bsed -i|\bperl -p?i|\bgit apply|(?<![\d&=<>-])>>? ?(?!/dev/)[\w./~]")
_QUOTED = re.compile(r"\"[^\"]{0,300}\"|'[^']{0,300}'")
_PAUSE = re.compile(r"[Ss]leep[ (]+[-\d$]|--wait|--watch")
_NAMES_A_PAUSE = re.compile(r"wait|delay|sleep|backoff|block(?:ing)?$").match
_CODE_SIGNS = re.compile(r"[=(){}|<>_\\/&]|\s-")
_SENTENCE = re.compile(r"[A-Z][a-z']*(?: [\w,'-]+){4,60}\.").fullmatch
_FILE_OF_NOTES = re.compile(
    r"(?i)\b(?:notes?|todo|plan|scratch(?:pad)?|journal)\.(?:md|txt)$"
).search
_COMMAND_READ = 600
_DEEPEST = 20


@dataclass(slots=True)
class Call:
    tool: str
    """The real one, where a dispatcher names it in its arguments. Empty for a turn with no call."""
    kind: Kind
    key: int
    """The same for two calls that differ only in key order or spacing."""
    core: int
    """The same also when they differ in arguments that may be commentary."""
    text: str
    """The arguments' values, without those that are surely commentary."""
    values: tuple[str, ...] = ()
    names: str = ""
    """The tool's name and the arguments' names."""
    is_prose: bool = False
    """Words, as in a question or a plan, and not a name, a command or code."""
    is_note: bool = False
    """It, or its file, is named for notes, plans or thoughts, or it is given just a sentence."""
    asks_status: bool = False
    pauses: bool = False
    """It waits, alone or before it acts."""


class _Signature(NamedTuple):
    """What a tool's name and its arguments' names say, whatever the values."""

    inputs: tuple[str, ...]
    remarks: tuple[str, ...]
    """Arguments that may be commentary, and may be the work itself."""
    command: str | None
    kind: Kind
    names: str
    is_note: bool
    asks_status: bool
    pauses: tuple[str, ...]
    """Arguments that ask for a wait."""


def read_talk(message: str) -> Call:
    key = key_of(_respaced(message))
    return Call("", "talk", key, key, sample(message), is_prose=True)


def read_call(tool: str, args: Any) -> Call:
    tool, args = _dispatched(tool, args)
    signature = _signature(tool, tuple(args))
    values = {name: _text_of(args[name]) for name in signature.inputs}
    kind, command = signature.kind, ""
    if signature.command is not None:
        command = values[signature.command] = _without_remarks(values[signature.command])
        kind = _kind(kind, command[:_COMMAND_READ])
    # Indentation matters in what is written.
    spelled = values.values() if kind == "edit" else map(_respaced, values.values())
    key = core = key_of("\0".join([signature.names, *spelled]))
    texts = list(values.values())
    if remarks := [_text_of(args[name]) for name in signature.remarks]:
        key, texts = key_of(f"{core} {remarks}"), texts + remarks
    longest = max(texts, key=len, default="")[:_COMMAND_READ]
    return Call(
        tool,
        kind,
        key,
        core,
        sample("\n".join(texts)),
        tuple(texts),
        signature.names,
        is_prose=" " not in command and _is_prose(longest),
        is_note=signature.is_note or _looks_like_a_note(kind, texts, command),
        asks_status=signature.asks_status or _asks_status((command or longest)[:80]),
        pauses=any(_is_a_pause(name, args[name]) for name in signature.pauses)
        or kind == "wait"
        or bool(_PAUSE.search(command or longest, 0, 200)),
    )


def _dispatched(tool: str, args: Any, depth: int = 0) -> tuple[str, dict[Any, Any]]:
    """The real tool and its arguments, where the call only names them."""
    if not isinstance(args, dict):
        return tool, {} if args is None else {"": args}
    if depth > _DEEPEST:
        return tool, args
    for naming in vocabulary.TOOL_KEYS if len(args) > 1 or "name" not in args else ():
        name = args.get(naming)
        if isinstance(name, str) and _NAME(name):
            rest = {key: value for key, value in args.items() if key != naming}
            packed = next((key for key in vocabulary.ARGUMENT_KEYS if key in rest), None)
            if packed is not None:
                return _dispatched(name, _parsed(rest[packed]), depth + 1)
            if "tool" in naming:
                return name, rest
    if len(args) == 2:  # whatever they are called: one name, and the arguments beside it
        name, packed = sorted(args.values(), key=lambda value: isinstance(value, dict))
        is_tool = isinstance(name, str) and _NAME(name) and _kind_of_name(tool[:100]) == "run"
        if is_tool and isinstance(packed, dict):
            return _dispatched(name, packed, depth + 1)
    return tool, args


def _parsed(args: Any) -> Any:
    try:
        return orjson.loads(args) if isinstance(args, str) else args
    except ValueError:
        return args


@functools.lru_cache(maxsize=256)
def _signature(tool: str, arguments: tuple[Any, ...]) -> _Signature:
    kind, words = _kind_of_name(tool[:100]), _name_parts(tool[:100])
    if kind == "run" and "prompt" in arguments and tool.lower().endswith(("task", "worker")):
        kind = "delegate"
    named = sorted(arguments, key=str)
    # Where commentary is all there is, as in a tool for thinking, it is the call.
    inputs = [name for name in named if name not in vocabulary.COMMENTARY_KEYS] or named
    shell = vocabulary.SHELL_WORDS
    command = next((name for name in inputs if shell.intersection(_name_parts(str(name)))), None)
    if command is None and len(inputs) == 1 and (inputs == [""] or shell.intersection(words)):
        command = inputs[0]
    remarks = [name for name in named if name not in inputs and name in vocabulary.REMARK_KEYS]
    is_note = not vocabulary.NOTE_WORDS.isdisjoint([*words, *(inputs if len(inputs) < 2 else ())])
    return _Signature(
        inputs=tuple(inputs),
        remarks=() if command is not None else tuple(remarks),
        command=next((name for name in (command, *vocabulary.VERB_KEYS) if name in inputs), None),
        kind=kind,
        names=" ".join([tool, *map(str, inputs)]),
        is_note=is_note and kind not in ("read", "search"),
        asks_status=not vocabulary.STATUS_WORDS.isdisjoint(words),
        pauses=tuple(name for name in named if _NAMES_A_PAUSE(str(name))),
    )


def _text_of(value: Any) -> str:
    return value if type(value) is str else "\n".join(_leaves(value))


def _leaves(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif depth > _DEEPEST:
        yield "..."
    elif isinstance(value, dict):
        for name in sorted(value, key=str):
            yield str(name)
            yield from _leaves(value[name], depth + 1)
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item, depth + 1)
    else:
        yield str(value)


def _without_remarks(command: str) -> str:
    remarks = _OPENING_REMARKS.match(command) if "# " in command[:22] else None
    command = command[remarks.end() :] if remarks else command
    line, _, remark = command.partition(" # ") if len(command) < _COMMAND_READ else ("", "", "")
    return line if remark and not {"\n", '"', "'"} & set(command) else command


def _respaced(value: str) -> str:
    return " ".join(value.split()) if len(value) <= SIZE_CAP else value


def _is_prose(text: str) -> bool:
    words = text.count(" ") + 1 if text.isascii() or " " in text else len(text) // 2
    return words >= 3 and 8 * len(_CODE_SIGNS.findall(text)) < words


def _looks_like_a_note(kind: Kind, texts: list[str], command: str) -> bool:
    if kind == "edit":
        return any(_FILE_OF_NOTES(text) for text in texts if len(text) < _COMMAND_READ)
    return kind == "run" and len(texts) == 1 and not command and bool(_SENTENCE(texts[0]))


def _is_a_pause(name: str, value: Any) -> bool:
    is_brief = name.lower().endswith("ms") and isinstance(value, int | float) and value < 1000
    return bool(value) and not is_brief


def _asks_status(command: str) -> bool:
    return not vocabulary.STATUS_WORDS.isdisjoint(command.split())


def _kind(named: Kind, command: str) -> Kind:
    """A command's own verb outranks that of the tool that runs it."""
    if not command or named == "delegate":
        return named
    preamble = _PREAMBLE.match(command)
    line = command[preamble.end() if preamble else 0 :].partition("\n")[0]
    may_write = ">" in line or " -i" in line or " -pi" in line or "git apply" in line
    if may_write and _WRITES_A_FILE.search(_QUOTED.sub("x", line)):
        return "edit"
    words = _FIRST_WORDS.match(line)
    spoken = _kind_of_command(*words.groups("")) if words else "run"
    if spoken == "read" and ("| grep" in line or "| rg" in line):
        return "search"
    return named if spoken == "run" or (named, spoken) == ("edit", "action") else spoken


@functools.lru_cache(maxsize=256)
def _kind_of_command(program: str, subcommand: str) -> Kind:
    """A program's name says little when it has a hyphen, as in apt-get."""
    kind = _kind_of_name(program)
    kind = "run" if "-" in program and kind != "wait" else kind
    return _kind_of_name(subcommand) if kind == "run" else kind


def _kind_of_name(name: str) -> Kind:
    """The first verb in a tool's or a command's name decides."""
    for part in sorted(_name_parts(name), key=vocabulary.NOUN_LIKE_VERBS.__contains__):
        for kind, verbs in _VERBS:
            if part in verbs:
                return kind
    return "run"


def _name_parts(name: str) -> list[str]:
    return [part.lower() for part in _NAME_PARTS.findall(name)]
