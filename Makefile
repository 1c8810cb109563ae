PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LOWEST := $(VENV)-lowest
TESTS ?= tests

.PHONY: demo test test-lowest lint benchmark

demo: $(VENV)/.installed
	$(BIN)/qkforecast compare

test: $(VENV)/.installed-dev
	$(BIN)/pytest -q -n auto --dist loadfile

test-lowest: $(LOWEST)/.installed
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/numba \
		$(LOWEST)/bin/pytest -q -n auto --dist loadfile -m "not pinned" $(TESTS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/.installed-peers
	$(BIN)/python -m benchmarks.run

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e .
	touch $@

$(VENV)/.installed-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c constraints.txt -e ".[$*]"
	touch $@ $(VENV)/.installed

$(LOWEST)/.libraries: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/requirements.txt
	$(LOWEST)/bin/python -m pip install -q -r $(LOWEST)/requirements.txt
	touch $@

$(LOWEST)/.installed: $(LOWEST)/.libraries
	$(LOWEST)/bin/python -m pip install -q --no-deps -e .
	touch $@
