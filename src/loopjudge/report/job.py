"""What `label` says when it ends."""

from collections.abc import Iterator

from loopjudge.batch.job import Estimate, Job, Tally
from loopjudge.batch.progress import describe_spending
from loopjudge.report.wording import counted
from loopjudge.verdict import LABELS


def estimate_lines(job: Job, tally: Tally) -> Iterator[str]:
    yield (
        f"{counted(tally.runs, 'run')}: {tally.resumed:,} done already, "
        f"{tally.cached:,} cached, {tally.errors:,} unreadable"
    )
    yield f"would make {_describe(tally.unsent, 'model calls')}"
    cap = job.settings.judge_max_cost
    if cap is not None and (tally.unsent.cost or 0) > cap:
        yield f"that is more than the cost cap of ${cap:g}"
    yield "dry run: nothing was sent or written"


def result_lines(job: Job, tally: Tally) -> Iterator[str]:
    if tally.labels is not None:
        resumed = f" ({tally.resumed:,} done already)" if tally.resumed else ""
        yield f"{counted(tally.labels.total(), 'run')} in {job.out}{resumed}"
        counts = [f"{tally.labels[label]:,} {label}" for label in LABELS if tally.labels[label]]
        if counts:
            yield ", ".join(counts)
        if job.settings.model:
            yield describe_spending(tally)
        if tally.warned:
            yield f"{tally.warned:,} with a warning, such as {tally.first_warning}"
        if errors := tally.labels[None]:
            yield f"{errors:,} with no verdict, such as {tally.first_error}"
    if job.batch_export:
        yield f"{job.batch_export} holds {_describe(tally.unsent, 'requests')}"


def _describe(estimate: Estimate, what: str) -> str:
    cost = "cost unknown (set input_price and output_price)"
    if estimate.cost is not None:
        cost = f"about ${estimate.cost:,.4f} at the price of live calls"
    tokens = f"about {estimate.input_tokens:,} input and {estimate.output_tokens:,} output tokens"
    return f"{estimate.calls:,} {what}: {tokens}, {cost}"
