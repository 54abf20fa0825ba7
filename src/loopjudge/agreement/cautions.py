"""What a reader should know before trusting the figures."""

from collections import Counter
from collections.abc import Iterator, Sequence

from loopjudge.agreement.labels import Labels
from loopjudge.agreement.matching import Pair
from loopjudge.agreement.table import quoted
from loopjudge.agreement.verdicts import Verdicts

_FEW = 10
_CHOSEN = {"stratified": "stratified by verdict", "least_confident": "least confident first"}


def biased_sampling(pairs: Sequence[Pair]) -> dict[str, int]:
    """How many of the scored runs were picked in each way that is not random."""
    ways = ({vote.sampling for vote in pair.labelled.votes} for pair in pairs)
    return dict(Counter(way for each in ways for way in sorted(each - {"", "all", "random"})))


def cautions(files: Sequence[Verdicts], labels: Labels, pairs: Sequence[Pair]) -> Iterator[str]:
    total = len(pairs)
    for way, count in biased_sampling(pairs).items():
        yield (
            f"The sample was not random: {count} of {total} runs were picked "
            f"{_CHOSEN.get(way, f'as {quoted([way])}')}. The figures are biased, and do not "
            "describe your runs as a whole."
        )
    if (listed := len(labels.ids)) > total:
        yield f"Not scored: {listed - total} of the {listed} runs in the labels; see 'Left out'."
    if any(item.why == "tie" for item in labels.left_out):
        yield "The runs on which annotators tied are the hard ones, so the figures are flattering."
    votes = [pair.labelled.votes for pair in pairs]
    if seen := sum(any(vote.saw_verdict for vote in each) for each in votes):
        yield (
            f"For {seen} of {total} runs the verdict was seen before the label was chosen, "
            "which tends to raise agreement."
        )
    loops = sum(pair.labelled.answer.is_loop for pair in pairs)
    if min(loops, total - loops) < _FEW:
        yield (
            f"Of the scored runs, {loops} are labelled loop and {total - loops} not. With fewer "
            f"than {_FEW} of either, the figures are rough."
        )
    for file in files:
        if fell_back := sum(bool(row.fallback) for row in file.rows):
            yield f"In {file.path.name}, the rules gave {fell_back} verdicts in the model's place."
    for sheet in labels.sheets:
        if sheet.unreadable_steps:
            yield (
                f"The column '{sheet.layout.step_column}' holds no step number for "
                f"{quoted(sheet.unreadable_steps, 5)}, so the detection delay leaves them out."
            )
    if labels.repeats:
        yield f"Labels that the same annotator gave again were counted once: {labels.repeats}."
