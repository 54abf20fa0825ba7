import shutil
import subprocess
import sys

import pytest
from loopjudge.screen.detectors import DETECTOR_NAMES
from support.llm_server import LLMServer, answer, error

from evals import accuracy, bench_speed, live, screening
from evals.__main__ import Evaluation, Part
from evals.answers import Answer
from evals.baselines import BASELINES
from evals.datasets import OWN_CASES, Data, Example, load
from evals.peers import open_peers
from evals.splices import splices
from loopjudge.config import Settings
from loopjudge.errors import InputError
from loopjudge.trace import Step, Trace
from loopjudge.verdict import Row


def calls(letters, run_id="run", task=""):
    steps = [Step(tool="open", args={"file": c}, result="Error: denied") for c in letters]
    return Trace(steps, task, run_id)


def table(markdown):
    """The first table's rows, by their first cell."""
    lines = markdown.split("\n\n")[1].splitlines()
    header, _, *rows = ([cell.strip() for cell in line[1:-1].split(" | ")] for line in lines)
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def evals(*args):
    command = [sys.executable, "-m", "evals", *map(str, args)]
    return subprocess.run(command, cwd=OWN_CASES.parents[1], capture_output=True, encoding="utf-8")


@pytest.fixture
def data():
    stuck = Example(calls("a" * 20, "stuck"), True, "doom_loop", 1, 5)
    return Data(reported=[stuck, Example(calls("a", "brief"), False, "progressing")])


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("aaaaa", [3, 5, 5, 5, None]),
        ("ababababab", [5, None, 10, 9, None]),
        ("abcdef" * 5, [None, None, None, 25, 20]),
    ],
)
def test_baselines(letters, expected):
    assert [rule(calls(letters)) for rule in BASELINES.values()] == expected


def test_scores_leave_out_runs_with_no_verdict():
    loops = [Example(calls("a", name), True, "doom_loop", 1, 5) for name in "abcd"]
    data = Data(reported=[*loops, Example(calls("a", "e"), False, "progressing")])
    answers = {
        "a": Answer(True, 6, "doom_loop"),
        "b": Answer(True, 9, "suspected_loop"),
        "c": Answer(False, None, "progressing"),
        "e": Answer(False, None, "progressing"),
    }
    row = table(next(accuracy.details(data, {"x": answers})))["x"]
    assert [row[name][:4] for name in ("precision", "recall", "F1")] == ["1.00", "0.67", "0.80"]
    assert (row["median delay"], row["no verdict"]) == ("2.5", "1")
    headline = table(accuracy.overview("", data, {"x": answers}))["x"]
    assert (headline["reported right"], headline["reported exact"]) == ("3/4", "2/4")
    wrong = accuracy.mistakes(data, "x", answers)
    assert [name for name in "abcde" if f"| reported | {name} |" in wrong] == ["b", "c"]


@pytest.mark.parametrize(("stopped_at", "saved"), [(None, 0), (8, 12), (2, 15)])
def test_only_steps_after_the_fifth_cycle_count_as_saved(data, stopped_at, saved):
    assert live.steps_saved(data.reported[0], stopped_at) == (saved, 15)


def test_replay_figures(data):
    rows = table(live.replays(data, Settings(), list_wrong=False))
    assert rows["reported, loops"]["steps saved"] == "12/15 (80.0%)"
    assert rows["reported, loops"]["calls refused"] == "2"
    assert rows["reported, not loops"]["stopped"] == "0/1 (0.0%)"


def test_model_calls_are_counted_at_the_server():
    data = Data(solved=[Example(calls("a" * 5), False), Example(calls("a" * 3), False)])
    row = table(live.model_calls(data, Settings()))["solved"]
    assert (row["calls"], row["for every 100 steps"]) == ("1", "12.50")


def test_ablation_switches_detectors_off():
    data = Data(scripted=[e for e in load(None).scripted if e.group == "chanting"])
    rows = table(screening.ablation(data, Settings(), {}))
    assert len(rows) == len(DETECTOR_NAMES) + 1
    assert [n for n, row in rows.items() if row["scripted right"] == "0/2"] == ["without chanting"]


def test_a_changed_verdict_is_reported_after_conversion(data):
    other_rows = [Row(id=trace.id, label="benign_retry") for trace in data.traces()]
    assert "Changed: stuck, brief" in screening.conversion(data, Settings(), other_rows)


@pytest.mark.parametrize(("reply", "right"), [(answer("progressing"), "1/2"), (error(400), "1/1")])
def test_a_model_is_scored_beside_the_rules(data, reply, right):
    with LLMServer(reply) as server:
        evaluation = Evaluation(data, Settings(**server.settings), False, None, sys.executable)
        rows = table(next(evaluation.tables([Part.accuracy])))
    assert rows["loopjudge, openai/scripted"]["reported right"] == right
    assert rows["loopjudge, rules"]["reported right"] == "2/2"


def test_the_command_scores_a_verdicts_file_as_it_scores_the_rules(cli, tmp_path):
    verdicts = tmp_path / "verdicts.jsonl"
    assert cli("label", OWN_CASES / "traces", "--out", verdicts).returncode == 0
    done = evals("--only", "accuracy", "--only", "conversion", "--verdicts", verdicts, "--wrong")
    assert done.returncode == 0, done.stderr
    rows = table(done.stdout)
    assert rows["verdicts.jsonl"] | {"detector": "loopjudge, rules"} == rows["loopjudge, rules"]
    assert rows["same call 5 times anywhere"]["reported right"] == "9/24"
    assert "What verdicts.jsonl got wrong" in done.stdout
    assert "Changed:" not in done.stdout


def test_a_folder_with_no_data_is_an_error(tmp_path):
    done = evals(tmp_path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "has no coding, web or reported folder" in done.stderr


def test_a_label_with_no_run_is_an_error(tmp_path):
    shutil.copytree(OWN_CASES, tmp_path / "reported")
    (tmp_path / "reported" / "traces" / "t-ee799edd.json").unlink()
    with pytest.raises(InputError, match="no run has the id 't-ee799edd'"):
        load(tmp_path)


def test_each_peer_is_measured_or_named_as_absent():
    with open_peers(sys.executable) as peers:
        assert ("loopguard" in peers.versions) != ("loopguard" in peers.absence_note())


def test_splices_keep_repositories_apart():
    runs = [
        calls(c * 4, name, c) for c, name in zip("abc", ["o__x-1", "o__x-2", "o__y-1"], strict=True)
    ]
    same, different = (splices(runs, same_repository=flag) for flag in (True, False))
    assert [s.trace.steps for s in same] == [calls("aabb").steps, calls("bbaa").steps]
    assert (different[0].trace.steps, different[0].first_foreign_step) == (calls("aacc").steps, 3)


def test_a_change_in_the_middle_of_a_large_result_is_noticed():
    rows = table(bench_speed.large_results())
    assert [row["judged a loop"] for row in rows.values()] == ["yes", "no"]
