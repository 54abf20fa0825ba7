import pytest
from support.report_runs import DENIED, healthy, save, save_pair, stuck

import loopjudge
from loopjudge import LoopjudgeError, Settings, Step, Trace


def labels(*args, **keywords):
    return [row.label for row in loopjudge.audit(*args, **keywords)]


def test_takes_messages_traces_and_paths(tmp_path):
    folder = save_pair(tmp_path)
    trace = Trace([Step("bash", "git push", DENIED, error=True)] * 6)
    assert labels(stuck()) == labels(tuple(stuck())) == labels({"messages": stuck()})
    assert labels(stuck()) == labels(trace) == labels(str(folder / "a-stuck.json")) == ["doom_loop"]
    assert labels([trace, trace]) == ["doom_loop"] * 2
    both = ["doom_loop", "progressing"]
    assert labels(folder) == labels(sorted(folder.iterdir())) == both
    assert sorted(labels(folder.glob("*.json"))) == both


def test_keywords_outrank_settings():
    patient = Settings(min_cycles=20)
    assert labels(stuck(), min_cycles=20) == labels(stuck(), settings=patient) == ["progressing"]
    assert labels(stuck(6), settings=Settings(sensitivity="low"), sensitivity="medium") == [
        "doom_loop"
    ]
    assert labels(stuck(), settings=patient, min_cycles=5) == ["doom_loop"]


@pytest.mark.parametrize("settings", [None, Settings()])
def test_a_misspelled_setting_is_named(settings):
    with pytest.raises(LoopjudgeError, match=r"min_cycle'.*min_cycles"):
        loopjudge.audit(stuck(), settings=settings, min_cycle=3)


@pytest.mark.parametrize(
    "given", [[], None, 7, "no-such-file.json", [{"a": 1}], "x" * 300, Trace([])]
)
def test_what_holds_no_run_is_an_error(given):
    with pytest.raises(LoopjudgeError):
        loopjudge.audit(given)


def test_a_broken_trace_in_a_folder_is_a_row(tmp_path):
    cut = save(tmp_path / "cut.json", healthy())
    cut.write_text(cut.read_text()[:-40])
    [row] = loopjudge.audit(tmp_path)
    assert row.label is None
    assert "cut.json" in row.error
