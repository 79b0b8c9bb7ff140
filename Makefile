# Every target does its own set-up, given Python 3.11 or newer, git and make.
PYTHON ?= $(shell command -v python3.15 || command -v python3)
UV := .tools/bin/uv
BIN := .venv/bin

.PHONY: install demo test test-container acceptance lint format

install: .venv/.installed

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet 'uv>=0.14,<0.15'

.venv/.installed: pyproject.toml uv.lock | $(UV)
	$(UV) sync --quiet --locked --all-extras --compile-bytecode --python $(PYTHON)
	$(BIN)/python -m compileall -q runner
	touch $@

demo: install
	$(BIN)/shiftwork demo

test: install
	$(BIN)/pytest -q -n auto

test-container: install
	$(BIN)/pytest -q -m container

acceptance: install
	$(BIN)/pytest -q -s -m acceptance

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install
	$(BIN)/ruff check --fix-only --quiet .
	$(BIN)/ruff format .
