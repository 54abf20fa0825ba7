"""Write the scripted cases to traces/ and labels.csv, and the examples to examples/runs/."""

import csv
import importlib
import io
import json
import pkgutil
from pathlib import Path
from types import ModuleType

from evals.cases import examples, scripts
from evals.cases.builder import Case, Run

FOLDER = Path(__file__).parent
EXAMPLES = FOLDER.parents[1] / "examples" / "runs"
COLUMNS = "id,label,loop_start_step,fifth_cycle_step,kind,why,source_url,origin".split(",")  # noqa: SIM905


def scripted_cases() -> list[Case]:
    found = pkgutil.iter_modules(scripts.__path__, f"{scripts.__name__}.")
    return [case for module in found for case in _cases_in(importlib.import_module(module.name))]


def render() -> dict[Path, str]:
    """What each generated file should hold. The reported cases have no script and stay as is."""
    with (FOLDER / "labels.csv").open(encoding="utf-8", newline="") as file:
        reported = [row for row in csv.DictReader(file) if row["origin"] == "reported"]
    sheet = io.StringIO()
    writer = csv.writer(sheet, lineterminator="\n")
    writer.writerows([COLUMNS, *([row[column] for column in COLUMNS] for row in reported)])
    files = {EXAMPLES / f"{case.id}.json": _json(case, case.play()) for case in _cases_in(examples)}
    for case in scripted_cases():
        run = case.play()
        files[FOLDER / "traces" / f"{case.id}.json"] = _json(case, run)
        steps = [run.loop_start_step, run.fifth_cycle_step]
        writer.writerow([case.id, case.label, *steps, case.kind, case.why, "", "scripted"])
    return files | {FOLDER / "labels.csv": sheet.getvalue()}


def _cases_in(module: ModuleType) -> list[Case]:
    return [value for value in vars(module).values() if isinstance(value, Case)]


def _json(case: Case, run: Run) -> str:
    """One message a line, so that the file reads as a transcript."""
    lines = ",\n".join(json.dumps(message, ensure_ascii=False) for message in run.messages)
    return f'{{"id": "{case.id}", "messages": [\n{lines}\n]}}\n'


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text, encoding="utf-8", newline="\n")
