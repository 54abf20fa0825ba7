"""The comparison's figures as sentences, shared by the terminal and the page."""

from loopjudge.agreement.annotators import Alpha
from loopjudge.agreement.comparison import Annotators, Comparison, Gate
from loopjudge.agreement.confidence import Calibration, Threshold
from loopjudge.agreement.intervals import Interval
from loopjudge.agreement.judge_score import JudgeScore
from loopjudge.agreement.left_out import Why
from loopjudge.agreement.matching import Pair
from loopjudge.agreement.paired import Difference
from loopjudge.agreement.scores import LabelScore, LoopScore, SixWayScore
from loopjudge.agreement.sheets import Layout
from loopjudge.agreement.steps import Delay
from loopjudge.agreement.table import quoted
from loopjudge.report.wording import counted, dollars
from loopjudge.verdict import Label

FIGURES = {"precision": "precision", "recall": "recall", "f1": "F1", "kappa": "kappa"}
SHORT_LABELS: dict[Label, str] = {
    "doom_loop": "doom",
    "suspected_loop": "suspected",
    "benign_retry": "retry",
    "benign_polling": "polling",
    "benign_hypothesis_testing": "hypothesis",
    "progressing": "progress",
}
LEFT_OUT: dict[Why, str] = {
    "judge_failed": "the judge failed",
    "unknown_label": "unknown label (translate it with --map)",
    "conflicting_duplicate": "conflicting duplicate",
    "tie": "annotators tied",
    "six_way_tie": "annotators tied on the kind, so scored on loop or not only",
    "blank_label": "blank label",
    "missing_id": "row with no id",
    "few_shot": "shown to the judge as a few-shot example",
    "no_verdict": "unmatched: a label but no verdict",
    "no_label": "unmatched: a verdict but no label",
}

_SIGNIFICANT = 0.05


def number(value: float | None) -> str:
    return "undefined" if value is None else f"{value:z.2f}"


def span(interval: Interval | None) -> str:
    return "" if interval is None else f"[{number(interval[0])}, {number(interval[1])}]"


def figure(score: LoopScore | LabelScore | SixWayScore | Difference, name: str) -> str:
    return f"{number(getattr(score, name))} {span(score.intervals[name])}".strip()


def title(judge: JudgeScore) -> str:
    return f"{judge.name} ({judge.judge})" if judge.judge else judge.name


def headline(loop: LoopScore) -> str:
    return f"F1 {number(loop.f1)}, kappa {number(loop.kappa)}"


def tally(loop: LoopScore) -> str:
    return (
        f"Agrees on {loop.tp + loop.tn:,} of {counted(loop.n, 'run')}: caught {loop.tp:,} of "
        f"{counted(loop.tp + loop.fn, 'loop')}, with {counted(loop.fp, 'false alarm')}."
    )


def disagreement_counts(judge: JudgeScore) -> str:
    on_loop = judge.loop.fp + judge.loop.fn
    on_label = len(judge.disagreements) - on_loop
    counts = f"{on_loop:,} on loop or not, {on_label:,} on the kind" if on_label else f"{on_loop:,}"
    return f"{counts}; most confident first" if judge.disagreements else "none"


def columns(comparison: Comparison) -> list[tuple[str, LoopScore]]:
    """Everything that is scored side by side."""
    scored = [(judge.name, judge.loop) for judge in comparison.judges]
    if baseline := comparison.length_baseline:
        scored.append((f"{baseline.steps}+ steps alone", baseline.loop))
    return scored


def baseline_text(steps: int) -> str:
    return f"Calling every run of {steps} steps or more a loop; the cut with the best F1 here."


def cost(judge: JudgeScore) -> str:
    amount = "unknown" if judge.cost is None else dollars(judge.cost)
    return f"{amount}, {judge.cached:,} cached" if judge.cached else amount


def ceiling(annotators: Annotators) -> str:
    if annotators.loop is None:
        return "Unknown: no run has labels from two annotators."
    text = (
        f"{len(annotators.names)} annotators agree with each other at Krippendorff's alpha "
        f"{_alpha(annotators.loop)} on {counted(annotators.loop.n, 'run')}"
    )
    if annotators.six_way:
        text += f", and at {_alpha(annotators.six_way)} on the six labels"
    return f"{text}."


def _alpha(alpha: Alpha) -> str:
    return f"{number(alpha.alpha)} {span(alpha.interval)}".strip()


def difference_text(difference: Difference) -> str:
    finding = "no clear difference"
    if difference.p_value < _SIGNIFICANT:
        finding = "better" if difference.better > difference.worse else "worse"
    p = "< 0.001" if difference.p_value < 0.001 else f"= {difference.p_value:.3f}"
    return (
        f"{difference.judge} against {difference.against}: {finding} (it fixes "
        f"{counted(difference.better, 'run')} and breaks {difference.worse:,}; McNemar p {p})."
        f" Change in F1 {figure(difference, 'f1')}, in kappa {figure(difference, 'kappa')}."
    )


def calibration_text(calibration: Calibration | None) -> str:
    if calibration is None:
        return "Undefined: the verdicts give no confidence."
    return (
        f"{calibration.confidence:.0%} confident on average, and {calibration.accuracy:.0%} right "
        f"on loop or not. Calibration error {number(calibration.ece)}, "
        f"Brier score {number(calibration.brier)}."
    )


def threshold_text(threshold: Threshold | None) -> str:
    if threshold is None:
        return "Undefined: no loop verdict has a confidence."
    wanted, held_out = f"precision {threshold.target_precision:g}", threshold.held_out
    half = counted(threshold.chosen_on, "run")
    if held_out is None:
        return f"No confidence reaches {wanted} on the {half} set aside for choosing one."
    return (
        f"For {wanted}, act on loops of confidence {threshold.confidence:g} or more (chosen on "
        f"{half}). On the other {held_out.n:,} that gives precision "
        f"{figure(held_out, 'precision')} and recall {figure(held_out, 'recall')}."
    )


def delay_text(delay: Delay | None, sheets: list[Layout]) -> str:
    """Empty when the labels give no steps."""
    names = dict.fromkeys(sheet.step_column for sheet in sheets if sheet.step_column)
    if not names:
        return ""
    if delay is None:
        return f"Undefined: no caught loop has both a detected step and {quoted(names)}."
    spread = f" [{delay.interval[0]:g}, {delay.interval[1]:g}]" if delay.interval else ""
    return (
        f"Median {delay.median:g}{spread} steps after {quoted(names)}, over "
        f"{counted(delay.n, 'caught loop')}; from {delay.steps[0]:g} to {delay.steps[-1]:g}."
    )


def sheet_text(sheet: Layout) -> str:
    text = f"{sheet.file}: ids in {quoted([sheet.id_column])}, "
    text += f"labels in {quoted(sheet.label_columns)}"
    if sheet.annotator_column:
        text += f", annotators in {quoted([sheet.annotator_column])}"
    if sheet.unused_columns:
        text += f"; not used: {quoted(sheet.unused_columns)}"
    return text


def mistake(pair: Pair) -> str:
    if pair.agrees_on_loop:
        return "other kind"
    return "false alarm" if pair.verdict.is_loop else "missed loop"


def gate_text(gate: Gate) -> str:
    value = "undefined" if gate.value is None else f"{gate.value:.4g}"
    return (
        f"Gate {'passed' if gate.passed else 'failed'}: {FIGURES[gate.figure]} of {gate.judge} is "
        f"{value}, and the minimum is {gate.minimum:g}."
    )
