"""The identity of a call, and what kind of thing it does."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from loopjudge.screen import vocabulary
from loopjudge.screen.words import SIZE_CAP, key_of, sample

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
_PREAMBLE = re.compile(r"\s{0,20}(?:(?:cd|sleep) [^\n&;]{1,200}(?:&&|;)\s{0,20}){0,3}(?:sudo )?")
_OPENING_REMARKS = re.compile(r"(?:\s{0,20}# [^\n]*){1,20}\s{0,20}")
_FIRST_WORDS = re.compile(r"([\w-]{1,40})(?: ([a-z]{2,12})(?!\S))?")
_WRITES_A_FILE = re.compile(r"\bsed -i|\bperl -p?i|\bgit apply|(?<![\d&=<>-])>>? ?(?!/dev/)[\w./~]")
_QUOTED = re.compile(r"\"[^\"]{0,300}\"|'[^']{0,300}'")
_TRAILING_COMMENT = re.compile(r" (?<=\S ) {0,3}(?:#|//) [^\n]*")
_RANGE_END = re.compile(r"(?<=\d)[:,-]\d{1,9}")
_PAGING = re.compile(r" (?:page|offset|cursor|skip|start_?line|after|next_?token)", re.IGNORECASE)
_PAGING_PARAMETER = re.compile(r"[?&-](?:page|offset|cursor|skip|start)[= ]")
_COUNTERS = ("version", "revision", "attempt", "round")
_COMMAND_READ = 600
_DEEPEST = 20


@dataclass(slots=True)
class Call:
    key: int
    """The same for two calls that differ only in commentary, key order or spacing."""
    kind: Kind
    text: str
    """The arguments' values, without commentary."""
    names: str = ""
    """The tool's name and the arguments' names."""
    program: str = ""
    """The first word of a command, or of a lone argument, which may be one."""
    site: int = 0
    """For an edit or an action: where it applies."""
    recipient: str = ""
    """For a delegation: who is asked."""
    pages: bool = False
    """It asks for one page or part of something longer."""
    pauses: bool = False
    """The call itself waits before it acts."""

    @property
    def is_phrase(self) -> bool:
        """Words, as in a question, rather than a name, a path or a command."""
        return self.text.count(" ") >= 2 and not {"/", '"'} & set(self.text[:300])


class _Signature(NamedTuple):
    """What a tool's name and its arguments' names say, whatever the values."""

    kept: tuple[str, ...]
    command: str | None
    kind: Kind
    names: str
    pages: bool
    pauses: bool


def read_call(tool: str, args: Any) -> Call:
    if not isinstance(args, dict):
        args = {} if args is None else {"": args}
    signature = _signature(tool, tuple(args))
    values = {
        str(name): value if type(value := args[name]) is str else "\n".join(_leaves(value))
        for name in signature.kept
    }
    kind, command = signature.kind, ""
    if signature.command is not None:
        command = values[signature.command] = _without_opening_remarks(values[signature.command])
        kind = _kind(kind, command[:_COMMAND_READ])
    if kind in ("edit", "action"):
        # Indentation matters in what is written, and comments do not.
        values = {name: _uncommented(value) for name, value in values.items()}
        identity = "\0".join(values.values())
    else:
        identity = "\0".join(map(_respaced, values.values()))
    text = sample("\n".join(values.values()))
    call = Call(key_of(f"{signature.names}\0{identity}"), kind, text, signature.names)
    call.pages = signature.pages or bool(_PAGING_PARAMETER.search(text, 0, 300))
    first_word, space, _ = (command or (text if len(values) == 1 else ""))[:40].partition(" ")
    call.program = first_word if space else ""
    call.pauses = signature.pauses or "sleep " in command[:200]
    if values and kind in ("edit", "action"):
        call.site = _site(tool, values)
    elif kind == "delegate":
        named = (value for name, value in values.items() if name in vocabulary.RECIPIENT_KEYS)
        call.recipient = next(named, tool)[:80].lower()
    return call


@functools.lru_cache(maxsize=256)
def _signature(tool: str, arguments: tuple[str, ...]) -> _Signature:
    kind = _kind_of_name(tool[:100])
    if kind == "run" and "prompt" in arguments and tool.lower().endswith(("task", "worker")):
        kind = "delegate"
    # The description of a thing that is being created is no commentary.
    commentary = vocabulary.COMMENTARY_KEYS - ({"description"} if kind == "action" else set())
    # Where commentary is all there is, as in a tool for thinking, it is the call.
    kept = sorted([name for name in arguments if name not in commentary] or arguments, key=str)
    names = " ".join([tool, *map(str, kept)])
    command = next((name for name in (*vocabulary.COMMAND_KEYS, "") if name in kept), None)
    pauses = any(str(name).startswith(("wait", "delay", "sleep", "backoff")) for name in kept)
    return _Signature(tuple(kept), command, kind, names, bool(_PAGING.search(names)), pauses)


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


def _without_opening_remarks(command: str) -> str:
    remarks = _OPENING_REMARKS.match(command) if "# " in command[:22] else None
    return command[remarks.end() :] if remarks else command


def _respaced(value: str) -> str:
    return " ".join(value.split()) if len(value) <= SIZE_CAP else value


def _uncommented(value: str) -> str:
    has_comment = len(value) <= SIZE_CAP and ("# " in value or "// " in value)
    return _TRAILING_COMMENT.sub("", value) if has_comment else value


def _site(tool: str, values: dict[str, str]) -> int:
    """Everything but the body of the edit. A body that is a command names its site first."""
    body = max(values, key=lambda name: len(values[name]))
    others = (value for name, value in values.items() if name not in (body, *_COUNTERS))
    place = [value for value in others if "\n" not in value]
    if body in (*vocabulary.COMMAND_KEYS, "") or (not place and "\n" in values[body]):
        place.append(_RANGE_END.sub("", values[body][:200].partition("\n")[0]))
    return key_of("\0".join([tool, *place]))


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
    parts = [part.lower() for part in _NAME_PARTS.findall(name)]
    for part in sorted(parts, key=vocabulary.NOUN_LIKE_VERBS.__contains__):
        for kind, verbs in _VERBS:
            if part in verbs:
                return kind
    return "run"
