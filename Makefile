PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-all lint

demo: $(VENV)/.core
	@cat examples/demo.en
	@echo
	$(BIN)/cubemt translate -m google-t5/t5-small --from en --to de -i examples/demo.en

test: $(VENV)/.all
	$(BIN)/python -m pytest -n 2 --dist worksteal

test-all: $(VENV)/.all
	$(BIN)/python -m pytest -m slow

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.all: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) ".[all]"
	@touch $@ $(VENV)/.core
