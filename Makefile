PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# What the tests run against, beside the development tools. CI adds every framework.
EXTRAS ?= dev

.PHONY: demo test lint

demo: $(VENV)/.has-core
	$(BIN)/loopjudge audit examples/runs/stuck.json

test: $(VENV)/.has-$(EXTRAS)
	$(BIN)/pytest --numprocesses auto $(PYTEST_ARGS)

lint: $(VENV)/.has-$(EXTRAS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv

$(VENV)/.has-core: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[$*]'
	touch $@
