PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock
COMMAND := $(BIN)/needlepath-contract

.PHONY: help conformance conformance-staging test generate bench

help:
	@sed -n 's/^\([a-z-]*\):.*## /\1|/p' Makefile | awk -F'|' '{printf "make %-20s %s\n", $$1, $$2}'

conformance: .venv/.cli ## Run the suite against the embedded stand-in
	@$(COMMAND) conformance --local $(ARGS)

conformance-staging: .venv/.cli ## Run the suite against NEEDLEPATH_BASE_URL
	@$(COMMAND) conformance $(ARGS)

test: .venv/.dev .venv/needle-2.0.15 .venv/needle-3.2.8 ## Check lint, types, import layers and generated/, then run the tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(COMMAND) spec generate --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n auto $(ARGS)

generate: .venv/.generate ## Rebuild generated/ from openapi/ and say what changed
	@$(COMMAND) spec generate

bench: .venv/.dev ## Time the client beside the vendor's SDK
	@$(BIN)/python -m tests.bench $(ARGS)

.venv/.cli: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(INSTALL) -e '.[cli]'
	@touch $@

.venv/.generate: .venv/.cli
	$(INSTALL) -e '.[cli,generate]'
	@touch $@

.venv/.dev: .venv/.cli
	$(INSTALL) -e '.[cli,generate,dev]'
	@touch .venv/.generate $@

# Tests read the tool builder of each version, and import nothing else from it.
.venv/needle-%: | .venv/.cli
	$(INSTALL) --no-deps --target $@ cactus-needle==$*
