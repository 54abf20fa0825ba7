"""Claude Code's session transcripts, and its `--output-format stream-json`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from loopjudge.readers.builder import RunBuilder
from loopjudge.readers.formats.chat import add_message
from loopjudge.readers.formats.chat_message import ChatMessage, parse_message
from loopjudge.readers.formats.text_actions import between
from loopjudge.readers.subagents import with_subagents
from loopjudge.readers.values import Json, amount, as_dict, ending_of, identifier
from loopjudge.trace import Trace

_HARNESS_TAGS = ("system-reminder", "local-command-stdout", "local-command-caveat")
_EDITOR_TAGS = ("ide_opened_file", "ide_selection")


def is_record(record: Json) -> bool:
    return record.get("type") in ("user", "assistant") and isinstance(record.get("message"), dict)


def _without(text: str, tag: str) -> str:
    head, *blocks = text.split(f"<{tag}>")
    pieces = (block.partition(f"</{tag}>") for block in blocks)
    return head + "".join(after if closed else inner for inner, closed, after in pieces)


def _typed(text: str) -> str:
    """What the person typed, without what the harness put around it."""
    for tag in _HARNESS_TAGS + _EDITOR_TAGS:
        text = _without(text, tag)
    if text.lstrip().startswith("<command-"):
        name = between(text, "<command-name>", "</command-name>") or ""
        given = between(text, "<command-args>", "</command-args>") or ""
        return "" if name in ("/clear", "/compact", "/model") else f"{name} {given}".strip()
    return text.strip()


def _add_user(run: RunBuilder, record: Json, message: ChatMessage) -> None:
    for result in message.results:
        text = result.text
        if text and "<system-reminder>" in text:
            text = _without(text, "system-reminder").rstrip() or text
        if text and text.startswith("<tool_use_error>"):
            text = between(text, ">", "</tool_use_error>") or text
        # The flag is written only when a call fails.
        run.result(text, result.call_id, error=bool(result.error), time=message.time)
    if record.get("isCompactSummary"):
        run.hear(message.text, "summary")
    elif not record.get("isMeta"):
        run.hear(_typed(message.text))
    elif run.started:
        run.hear(_typed(message.text), "nudge")


def _read_chain(records: list[Json]) -> Trace:
    run = RunBuilder()
    for record in records:
        body = as_dict(record.get("message"))
        if record.get("type") == "result":
            run.ending = ending_of(record.get("subtype"))
        elif "role" in body and not is_record(record):
            run.leave_out(record.get("type"))
        if not is_record(record) or not (message := parse_message({"role": record["type"]} | body)):
            continue
        message.time = record.get("timestamp")
        if message.role != "assistant":
            _add_user(run, record, message)
        elif record.get("isApiErrorMessage"):
            run.turn("", time=message.time)
            run.result(message.text, error=True)
        elif body.get("model") != "<synthetic>":
            # Each block of an answer has its own line, and every line repeats the usage.
            message.cost = amount(record.get("costUSD"))
            add_message(run, message, identifier(body.get("id")))
    return run.build()


def read(records: Sequence[Json]) -> Iterator[Trace]:
    chains: dict[str, list[Json]] = defaultdict(list)
    seen: dict[str, tuple[str, Json]] = {}
    for record in records:
        uuid = identifier(record.get("uuid"))
        if uuid in seen and seen[uuid][1].get("message") == record.get("message"):
            continue  # a resumed session writes its history again
        chain = identifier(record.get("parent_tool_use_id"))
        if record.get("isSidechain"):
            inherited = seen.get(identifier(record.get("parentUuid")), ("",))[0]
            own = uuid if "parentUuid" in record else ""
            chain = identifier(record.get("agentId")) or inherited or own or "sidechain"
        if uuid:
            seen[uuid] = chain, record
        chains[chain].append(record)
    yield with_subagents(_read_chain(chains.pop("", [])), map(_read_chain, chains.values()))
