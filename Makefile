# The code operators need ast-grep-py, which has no build for Python 3.15.
PYTHON ?= $(or $(shell command -v python$(shell cat .python-version)),python3)
BIN := .venv/bin
VENV := .venv/.created
READY := .venv/.installed
PEERS := .venv-peers
TOOLS := .venv/.tools
INSTALL := $(BIN)/python -m pip install -q --disable-pip-version-check -c constraints.txt
LIVE := .venv-live
AGENTS := .venv-agents
DECOYS := silent flag-everything quote-echo keyword-stuffer whole-text-quoter

.PHONY: demo test test-live test-agents bench

demo: $(READY)
	$(BIN)/python bench.py build
	@$(BIN)/python bench.py run --model ruff $(DECOYS:%=--model %) > /dev/null
	$(BIN)/python bench.py report --brief

test: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto --maxprocesses 4

# Downloads PyTorch and a small model, and serves it on this machine.
test-live: $(TOOLS) $(LIVE)/.installed
	$(BIN)/pytest -q -s -m live

$(LIVE)/.installed:
	$(PYTHON) -m venv $(LIVE)
	$(LIVE)/bin/python -m pip install -q torch "transformers[serving]" requests pillow
	touch $@

# Installs the real Claude Code and Codex, and runs them against a mock server in a network namespace that has only a
# loopback interface. Needs Linux, bubblewrap and Node.js 26.
test-agents: $(TOOLS) $(AGENTS)/.installed
	bwrap --dev-bind / / --unshare-net env -i PATH="$(abspath $(AGENTS))/node_modules/.bin:$$PATH" LANG=C.UTF-8 \
		$(BIN)/pytest -q -m agents tests/e2e/test_agents.py

$(AGENTS)/.installed:
	npm install --prefix $(AGENTS) --no-audit --no-fund @anthropic-ai/claude-code @openai/codex
	touch $@

# Needs Node.js 26, for promptfoo. BENCH_OPTIONS="--case NAME" selects rows.
bench: $(READY) $(PEERS)/.installed
	$(BIN)/python benchmarks/speed/race.py $(PEERS) $(BENCH_OPTIONS)

$(PEERS)/.installed:
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install -q inspect-ai==0.3.299 openai
	npm install --prefix $(PEERS) --no-audit --no-fund promptfoo@0.126.0
	touch $@

$(VENV): .python-version
	$(PYTHON) -m venv --clear .venv
	touch $@

$(READY): $(VENV) pyproject.toml constraints.txt
	$(INSTALL) -e .
	touch $@

$(TOOLS): $(READY)
	$(INSTALL) -e ".[dev]"
	touch $@
