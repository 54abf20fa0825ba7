import pytest
from support.labelling import in_process
from support.llm_server import LLMServer


@pytest.fixture
def loopjudge(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return in_process(capsys)


@pytest.fixture
def server():
    with LLMServer() as running:
        yield running


@pytest.fixture
def out(tmp_path):
    return tmp_path / "labels.jsonl"
