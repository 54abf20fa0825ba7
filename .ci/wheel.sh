#!/usr/bin/env bash
# Builds the wheel, installs it with no extras, and does the three jobs outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
uv=$root/.venv/bin/uv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$uv" build --quiet --out-dir "$scratch/dist" "$root"
"$uv" venv --quiet --python "$root/.venv/bin/python" "$scratch/venv"
"$uv" pip install --quiet --python "$scratch/venv/bin/python" "$scratch"/dist/*.whl
cp -r "$root/evals/cases/traces" "$root/evals/cases/labels.csv" "$root"/examples/runs/* "$scratch"
cd "$scratch"
export PATH=$scratch/venv/bin:$PATH LOOPJUDGE_HOME=$scratch/home

loopjudge audit polling.json --fail-on loop >/dev/null
loopjudge audit stuck.json --json | grep '"doom_loop"' >/dev/null
loopjudge audit stuck.json --model openai/any --show-prompt | grep '<evidence>' >/dev/null
loopjudge label traces --out verdicts.jsonl
loopjudge compare verdicts.jsonl labels.csv --min-f1 0.9 --html compare.html >/dev/null
loopjudge review traces --sample 5 --out review.html
if loopjudge label traces --out verdicts.parquet 2>error.txt; then
    echo "wheel.sh: Parquet worked without its extra" >&2
    exit 1
fi
grep "pip install 'loopjudge\[parquet\]'" error.txt >/dev/null
python - <<'PYTHON'
from loopjudge import Auditor

auditor = Auditor("Read the keys.")
actions = [auditor.observe("cat", {"path": "keys"}, "Permission denied").action for _ in range(8)]
assert actions[4::3] == ["warn", "stop"], actions
PYTHON
echo "The wheel works."
