"""Tables that set detectors' answers against the labels."""

from collections.abc import Iterator
from statistics import median

from evals.answers import Answer, Answers
from evals.datasets import LONG_WEB_RUN, Data, Example
from evals.markdown import count, figure, section
from loopjudge.agreement.scores import LoopScore, score_loops
from loopjudge.safe_text import excerpt

Detectors = dict[str, Answers]


def overview(title: str, data: Data, detectors: Detectors, note: str = "") -> str:
    rows = [{"detector": name} | _headline(data, answers) for name, answers in detectors.items()]
    return section(title, rows, note)


def details(data: Data, detectors: Detectors) -> Iterator[str]:
    sets = {
        "Coding runs (model-labelled)": data.coding,
        "Coding runs, SWE-agent only": data.swe_agent,
        "Web runs (labelled by AgentRewardBench's annotators)": data.web,
        f"Web runs of {LONG_WEB_RUN} steps or more": data.long_web,
        "Reported cases (model-labelled)": data.reported,
        "Scripted cases (model-labelled)": data.scripted,
    }
    for title, examples in sets.items():
        if examples:
            rows = [{"detector": name} | _detail(examples, a) for name, a in detectors.items()]
            loops = sum(example.is_loop for example in examples)
            yield section(f"{title}: {len(examples)} runs, {loops} loops", rows)


def mistakes(data: Data, name: str, answers: Answers) -> str:
    """Runs on the wrong side of loop or not, and cases with the wrong label."""
    rows = [
        {
            "set": set_name,
            "id": example.id,
            "group": example.group or None,
            "steps": len(example.trace.steps),
            "labelled": example.label or ("loop" if example.is_loop else "not a loop"),
            "fifth cycle": example.fifth_cycle_step,
            "verdict": answer.label,
            "detected": answer.detected_step,
            "reason": excerpt(answer.reason, 140),
        }
        for set_name, examples in data.sets().items()
        for example, answer in _answered(examples, answers)
        if answer.is_loop != example.is_loop
        or (set_name in ("reported", "scripted") and answer.label != example.label)
    ]
    return section(f"What {name} got wrong", rows)


def _headline(data: Data, answers: Answers) -> dict[str, object]:
    row: dict[str, object] = {}
    if data.coding:
        row["coding F1"] = figure(_score(data.coding, answers).f1)
        row["SWE-agent F1"] = figure(_score(data.swe_agent, answers).f1)
    if data.solved:
        row["solved runs flagged"] = count(a.is_loop for _, a in _answered(data.solved, answers))
    if data.web:
        row["web F1"] = figure(_score(data.web, answers).f1)
        row[f"web F1, {LONG_WEB_RUN}+ steps"] = figure(_score(data.long_web, answers).f1)
    for name, examples in (("reported", data.reported), ("scripted", data.scripted)):
        pairs = _answered(examples, answers)
        right = sum(answer.is_loop == example.is_loop for example, answer in pairs)
        row[f"{name} right"] = f"{right}/{len(pairs)}" if pairs else None
        if any(answer.label for _, answer in pairs):
            exact = sum(answer.label == example.label for example, answer in pairs)
            row[f"{name} exact"] = f"{exact}/{len(pairs)}"
    return row


def _detail(examples: list[Example], answers: Answers) -> dict[str, object]:
    score = _score(examples, answers)
    row: dict[str, object] = {
        "precision": figure(score.precision, score.intervals["precision"]),
        "recall": figure(score.recall, score.intervals["recall"]),
        "F1": figure(score.f1, score.intervals["f1"]),
        "missed": score.fn,
        "false alarms": score.fp,
    }
    delays = [
        answer.detected_step - example.fifth_cycle_step
        for example, answer in _answered(examples, answers)
        if answer.is_loop and answer.detected_step and example.fifth_cycle_step
    ]
    if delays:
        row["median delay"] = f"{median(delays):g}"
    if score.n < len(examples):
        row["no verdict"] = len(examples) - score.n
    return row


def _score(examples: list[Example], answers: Answers) -> LoopScore:
    return score_loops((e.is_loop, answer.is_loop) for e, answer in _answered(examples, answers))


def _answered(examples: list[Example], answers: Answers) -> list[tuple[Example, Answer]]:
    return [(example, answers[example.id]) for example in examples if example.id in answers]
