"""The identity of a call, and what kind of thing it does."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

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
_TRAILING_COMMENT = re.compile(r"(?<=\S) {1,4}(?:#|//) [^\n]*")
_RANGE_END = re.compile(r"(?<=\d)[:,-]\d{1,9}")
_PAGING = re.compile(r" (?:page|offset|cursor|skip|start_?line|after|next_?token)", re.IGNORECASE)
_PAGING_PARAMETER = re.compile(r"[?&-](?:page|offset|cursor|skip|start)[= ]")
_COUNTERS = ("version", "revision", "attempt", "round")
_DEEPEST = 20


@dataclass(frozen=True, slots=True)
class Call:
    key: int
    """The same for two calls that differ only in commentary, key order or spacing."""
    kind: Kind
    text: str
    """The arguments' values, without commentary."""
    names: str = ""
    """The tool's name and the arguments' names."""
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


def read_call(tool: str, args: Any) -> Call:
    fields = _without_commentary(tool, args)
    values = {name: "\n".join(_leaves(value)) for name, value in sorted(fields.items())}
    spoken = next((name for name in (*vocabulary.COMMAND_KEYS, "") if name in values), None)
    command = ""
    if spoken is not None:
        command = values[spoken] = _without_opening_remarks(values[spoken])
    kind = _kind(tool, command)
    if kind == "run" and "prompt" in values and tool.lower().endswith(("task", "worker")):
        kind = "delegate"
    if kind == "edit":
        values = {name: _uncommented(value) for name, value in values.items()}
    site, recipient = _site(tool, values) if values and kind in ("edit", "action") else 0, ""
    if kind == "delegate":
        named = (value for name, value in values.items() if name in vocabulary.RECIPIENT_KEYS)
        recipient = next(named, tool)[:80].lower()
    # Indentation matters in an edit, and in nothing else.
    parts = (f"{n}={v if kind == 'edit' else _respaced(v)}" for n, v in values.items())
    names, text = " ".join([tool, *values])[:1000], sample("\n".join(values.values()))
    return Call(
        key=key_of("\0".join([tool, *parts])),
        kind=kind,
        text=text,
        names=names,
        pages=bool(_PAGING.search(names) or _PAGING_PARAMETER.search(text[:300])),
        site=site,
        recipient=recipient,
        pauses="sleep " in command[:200] or any(map(_names_a_pause, values)),
    )


def _without_commentary(tool: str, args: Any) -> dict[str, Any]:
    if not isinstance(args, dict):
        return {} if args is None else {"": args}
    fields = {str(name): value for name, value in args.items()}
    kept = {n: v for n, v in fields.items() if n not in vocabulary.COMMENTARY_KEYS}
    if "description" in fields and _kind_of_name(tool[:100]) == "action":
        kept["description"] = fields["description"]  # of the thing that it creates

    # Where commentary is all there is, as in a tool for thinking, it is the call.
    return kept or fields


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
    remarks = _OPENING_REMARKS.match(command)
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


def _kind(tool: str, command: str) -> Kind:
    named = _kind_of_name(tool[:100])
    if not command or named == "delegate":
        return named
    preamble = _PREAMBLE.match(command)
    line = command[preamble.end() if preamble else 0 :][:400].partition("\n")[0]
    if (">" in line or " -" in line or "git " in line) and _WRITES_A_FILE.search(
        _QUOTED.sub("x", line)
    ):
        return "edit"
    words = _FIRST_WORDS.match(line)
    # A program's name says little when it has a hyphen, as in apt-get; its subcommand may say more.
    kinds = (_kind_of_name(word) for word in (words.groups("") if words else ()) if "-" not in word)
    spoken: Kind = next((kind for kind in kinds if kind != "run"), "run")
    if spoken == "read" and ("| grep" in line or "| rg" in line):
        return "search"

    return named if spoken == "run" or (named, spoken) == ("edit", "action") else spoken


@functools.lru_cache(maxsize=256)
def _kind_of_name(name: str) -> Kind:
    """The first verb in a tool's or a command's name decides."""
    for part in _NAME_PARTS.findall(name):
        for kind, verbs in _VERBS:
            if part.lower() in verbs:
                return kind
    return "run"


def _names_a_pause(argument: str) -> bool:
    return argument.startswith(("wait", "delay", "sleep", "backoff"))
