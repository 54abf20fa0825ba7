import pytest
from support.llm_server import LLMServer


@pytest.fixture
def server():
    with LLMServer() as server:
        yield server
