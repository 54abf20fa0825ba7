"""Sorting a tracer's spans into runs, and each run's into its agents."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from loopjudge.readers.builder import RunBuilder
from loopjudge.readers.formats.chat import add_messages
from loopjudge.readers.formats.span import Span
from loopjudge.readers.formats.span_messages import conversation_of
from loopjudge.readers.subagents import with_subagents
from loopjudge.trace import Trace


def _owners(spans: list[Span]) -> dict[Span, Span | None]:
    """For each span, the nearest agent or tool above it."""
    by_id = {span.id: span for span in spans if span.id}
    owners: dict[Span, Span | None] = {}
    for start in spans:
        path, span, owner = [], start, None
        while span not in owners:
            owners[span] = None  # which also ends a cycle of parents
            path.append(span)
            parent = by_id.get(span.parent)
            if parent is None or parent.kind in ("agent", "tool"):
                owner = parent
                break
            span = parent
        else:
            owner = owners[span]
        owners.update(dict.fromkeys(path, owner))
    return owners


def _by_agent(spans: list[Span]) -> list[list[Span]]:
    """The main line first. An agent that starts while another is at work is a sub-agent."""
    owners, kinds = _owners(spans), {span.id: span.kind for span in spans if span.id}
    main: list[Span] = []
    lines: dict[Span | None, list[Span]] = {None: main}
    busy_until = 0.0
    for span in spans:
        # Two tracers on one client record each model call twice, one inside the other.
        if span.kind not in ("model", "tool") or span.kind == kinds.get(span.parent) == "model":
            continue
        owner = owners[span]
        if owner and owner not in lines:
            follows = owner.kind == "agent" and (owner.start or busy_until) >= busy_until
            outer = owners[owner]
            if follows and not (outer and outer.kind == "tool"):
                lines[owner], busy_until = main, owner.end or float("inf")
            else:
                lines[owner] = []
        lines[owner].append(span)
    # A tool that merely uses a model, or another tool, is not an agent.
    others = [line for line in lines.values() if line is not main]
    return [main, *(line for line in others if len({span.kind for span in line}) > 1)]


def _read_line(spans: list[Span], fallback_task: str = "") -> Trace:
    run = RunBuilder()
    messages = conversation_of(spans)
    if not any(message.role == "user" for message in messages):
        run.hear(fallback_task)
    add_messages(run, messages)
    if lost := sorted({name for span in spans for name in span.unreadable}):
        run.warn(
            f"messages in {' and '.join(lost)} are not valid JSON and were left out; "
            "if the tracer cut them short, raise its limit on attribute length"
        )
    elif messages and not any(m.text or m.thinking or m.calls or m.results for m in messages):
        run.warn("the spans hold no messages; turn on the tracer's capture of content in spans")
    return run.build()


def _continues(earlier: Span, later: Span) -> bool:
    before, after = earlier.prompt(), later.prompt()
    same = all(old.text == new.text for old, new in zip(before, after, strict=False))
    return same and 0 < len(before) < len(after)


def _by_run(spans: list[Span]) -> Iterable[list[Span]]:
    """A run is a trace, or all the traces of one conversation."""
    traces = defaultdict(list)
    for span in spans:
        traces[span.trace].append(span)
    runs: dict[str, list[Span]] = defaultdict(list)
    lone, key = None, ""
    for trace_id, members in traces.items():
        # With no span around the agent, each of its model calls is a trace of its own.
        alone = members[0] if len(members) == 1 and members[0].kind == "model" else None
        if not (lone and alone and _continues(lone, alone)):
            key = next((span.conversation for span in members if span.conversation), trace_id)
        runs[key] += members
        lone = alone
    return runs.values()


def runs_of_spans(spans: list[Span]) -> Iterator[Trace]:
    if all(span.start is not None for span in spans):
        spans = sorted(spans, key=lambda span: (span.start, span.kind == "tool"))
    for members in _by_run(spans):
        main, *others = _by_agent(members)
        if main or others:
            outer = (span for span in members if span.kind in ("agent", "other"))
            asked = (m.text for span in outer for m in span.prompt() if m.role == "user")
            trace = with_subagents(_read_line(main, next(asked, "")), map(_read_line, others))
            if any(span.error and not span.parent and span.kind != "tool" for span in members):
                trace.ending = "error"
            yield trace
