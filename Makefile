PYTHON ?= python3
VENV ?= .venv
INTERRUPTS ?= 1000
SCRATCH_CALLS ?= 2000
HISTORIES ?= 500
RELEASE = f8aa4ff
BIN = $(VENV)/bin
PEERS = .venv-peers
FLOORS = .venv-floors
FRONTEND = squilla_nb/notebook/frontend
REVIEW = squilla_nb/notebook/review/static
VSCODE = squilla_nb/notebook/vscode
INSTALL = -m pip install -q --no-compile
DENO = DENO_NO_UPDATE_CHECK=1 $(BIN)/deno

# Modules are compiled as they are first imported, which takes a fraction of the time that pip would spend on all of them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: quick quick-tests demo docs extension lab test lint soak bench eval race floors install-check windows agents vscode

demo: MODEL ?= local:tiny
demo: $(VENV)/.has-lab
	SQUILLA_MODEL="$(MODEL)" SQUILLA_REPLAY=off $(BIN)/python scripts/demo.py

# An editable install copies the front-end extension only once.
extension: $(VENV)/.has-lab
	mkdir -p $(VENV)/share/jupyter/labextensions/squilla-nb
	cp -R $(FRONTEND)/. $(VENV)/share/jupyter/labextensions/squilla-nb

lab: extension
	$(BIN)/jupyter lab $$([ "$$(id -u)" = 0 ] && echo --allow-root) notebooks/quickstart.ipynb

# The tests often wait for a kernel, so it takes three workers to fill two cores.
test: lint docs extension
	$(BIN)/pytest -q -n 3 --dist worksteal
	SQUILLA_REPLAY=strict SQUILLA_APPROVE=all $(BIN)/pytest -q -n 2 --dist loadscope --nbval --nbval-current-env notebooks --ignore notebooks/quickstart.ipynb

quick: $(VENV)/.has-test
	$(MAKE) --jobs --output-sync lint quick-tests

quick-tests:
	$(BIN)/pytest -q -n 3 --dist worksteal -m "not kernel and not browser"

lint: $(VENV)/.has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(DENO) lint -q --config deno.json $(FRONTEND) $(REVIEW) $(VSCODE) scripts/vscode tests/support
	$(DENO) fmt -q --config deno.json --check $(FRONTEND) $(REVIEW) $(VSCODE) scripts/vscode tests/support
	$(DENO) check -q --config deno.json $(FRONTEND)/static/*.js $(REVIEW)/*.js $(VSCODE)/*.js

# A broken link or anchor fails it. To read it with search, run: .venv/bin/mkdocs serve
docs: $(VENV)/.has-test
	$(BIN)/mkdocs build

soak: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.soak $(INTERRUPTS)
	$(BIN)/python -m benchmarks.soak_scratch $(SCRATCH_CALLS)
	HISTORIES=$(HISTORIES) $(BIN)/pytest -q -n 2 tests/notebook/replay/test_histories.py

bench: race extension $(VENV)/.has-test
	$(BIN)/python -m benchmarks.notebook_layer
	$(BIN)/python -m benchmarks.mapping
	$(BIN)/python -m benchmarks.map_cost
	$(BIN)/python -m benchmarks.map_labels
	$(BIN)/python -m benchmarks.map_batches
	$(BIN)/python -m benchmarks.interrupt_latency
	$(BIN)/python -m benchmarks.context
	$(BIN)/python -m benchmarks.outputs
	$(BIN)/python -m benchmarks.replay
	$(BIN)/python -m benchmarks.effects
	$(BIN)/python -m benchmarks.refresh
	$(BIN)/python -m benchmarks.link
	$(BIN)/python -m benchmarks.live_view
	$(BIN)/python -m benchmarks.big_data
	$(BIN)/python -m benchmarks.scratch
	$(BIN)/python -m benchmarks.files
	$(BIN)/python -m benchmarks.sharing
	$(BIN)/python -m benchmarks.masking
	$(BIN)/python -m benchmarks.outside_agent
	$(BIN)/python -m benchmarks.serving
	$(BIN)/python -m benchmarks.eval.numbers

eval: MODEL ?= local:small
eval: $(VENV)/.has-test
	$(BIN)/python -m benchmarks.eval "$(MODEL)" $(OPTIONS)

# pip has compiled the peers, so we are compiled too.
race: $(PEERS)/.has-peers
	rm -rf build/release && mkdir -p build/release
	git archive $(RELEASE) squilla_nb | tar -x -C build/release
	$(PEERS)/bin/python -m compileall -q squilla_nb build/release
	$(PEERS)/bin/python -m benchmarks.peers.race
	$(PEERS)/bin/python -m benchmarks.peers.interrupt

floors:
	$(PYTHON) -m venv $(FLOORS)
	$(FLOORS)/bin/python $(INSTALL) -e ".[dask,examples,files,test]"
	$(PYTHON) scripts/floors.py | $(FLOORS)/bin/python $(INSTALL) --no-warn-conflicts -r /dev/stdin
	$(FLOORS)/bin/pytest -q -n 3 --dist worksteal

windows: $(BIN)/python
	@$(BIN)/python scripts/windows.py

agents: $(VENV)/.has-test
	$(BIN)/python -m scripts.agents

vscode: $(VENV)/.has-test
	$(BIN)/python -m scripts.vscode
	$(BIN)/python -m benchmarks.vscode

install-check: $(VENV)/.has-test
	$(BIN)/python -m scripts.check_install

$(PEERS)/.has-peers: benchmarks/peers/requirements.txt pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install -q -e . pytest -r $<
	touch $@

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("This needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-lab: pyproject.toml | $(BIN)/python
	$(BIN)/python $(INSTALL) -e ".[lab,local]"
	touch $@

# rfc3987-syntax only lets jsonschema check IRIs, and adds seconds to each process that imports nbformat. The tests start dozens.
$(VENV)/.has-test: $(VENV)/.has-lab
	$(BIN)/python $(INSTALL) -e ".[lab,local,files,acp,mcp,dask,azure,bedrock,vertex,databricks,examples,test]"
	$(BIN)/python -m pip uninstall -q -y rfc3987-syntax
	touch $@
