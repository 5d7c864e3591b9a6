# Each target sets up what it needs in a local virtual environment.
PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet

.PHONY: demo test test-all lint bench simulate simulate-alerts dashboard clean

demo: $(VENV)/.demo
	$(BIN)/python examples/digits.py

test: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 8 --ignore=tests/frameworks -m "not slow"

test-all: $(VENV)/.all
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

simulate-alerts: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m support.alerts

bench: $(VENV)/.bench
	$(BIN)/python -m bench $(ONLY)

simulate: $(VENV)/.test
	PYTHONPATH=tests $(BIN)/python -m support.simulation

dashboard: $(VENV)/.dashboard
	$(BIN)/python examples/dashboard.py --port $(PORT)

clean:
	rm -rf $(VENV)

$(VENV)/.pip:
	$(PYTHON) -m venv $(VENV)
	$(PIP) --upgrade "pip>=26.3"
	touch $@

$(VENV)/.demo: $(VENV)/.pip pyproject.toml
	$(PIP) -e . --group demo
	touch $@

$(VENV)/.dashboard: $(VENV)/.pip pyproject.toml
	$(PIP) -e ".[dashboard]"
	touch $@

$(VENV)/.test: $(VENV)/.pip pyproject.toml
	$(PIP) -e ".[plot,cli,dashboard]" --group test
	touch $@

# torch goes first and alone, so that no framework picks another build of it.
$(VENV)/.all: $(VENV)/.test
	$(PIP) --group torch
	$(PIP) -e ".[torch,lightning,transformers,dask,spark,tensorboard]" --group test-all --group lint
	touch $@

$(VENV)/.bench: $(VENV)/.all
	$(PIP) --group bench
	touch $@
