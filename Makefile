PYTHON ?= python3
VENV ?= .venv
MODEL ?= local:tiny
INTERRUPTS ?= 1000
BIN = $(VENV)/bin

.PHONY: demo lab test lint soak bench

demo: $(VENV)/.has-lab
	SQUILLA_MODEL="$(MODEL)" SQUILLA_REPLAY=off $(BIN)/python scripts/demo.py

lab: $(VENV)/.has-lab
	$(BIN)/jupyter lab $$([ "$$(id -u)" = 0 ] && echo --allow-root) notebooks/quickstart.ipynb

test: lint
	$(BIN)/pytest -q -n 2
	SQUILLA_REPLAY=strict $(BIN)/pytest -q --nbval --nbval-current-env notebooks --ignore notebooks/quickstart.ipynb

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.soak $(INTERRUPTS)

bench: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.interrupt_latency
	$(BIN)/python -m benchmarks.context
	$(BIN)/python -m benchmarks.replay

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("This needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-lab: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[lab,local]"
	touch $@

$(VENV)/.has-test: $(VENV)/.has-lab
	$(BIN)/python -m pip install -q -e ".[lab,local,mcp,dask,test]"
	touch $@
