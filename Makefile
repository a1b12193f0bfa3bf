# orjson has no wheel for Python 3.15 yet, so .python-version names 3.14.
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c requirements.lock
INSTALL_WITH_UV := $(BIN)/uv pip install --quiet --python $(BIN)/python -c requirements.lock
COMMAND := $(BIN)/needlepath-contract

# uv compiles no bytecode, so without a cache each test process would compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help conformance conformance-staging test test-redis test-proxy generate bench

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

test-redis: .venv/.dev ## Test the trimmer's cache against a redis-server from the PATH
	$(BIN)/pytest -q tests/agents/redis_server.py $(ARGS)

test-proxy: .venv/proxy/.ready ## Run the LiteLLM guardrail in a real proxy, with a redis-server
	.venv/proxy/bin/pytest -q --noconftest tests/integrations/litellm_proxy.py $(ARGS)

generate: .venv/.generate ## Rebuild generated/ from openapi/ and say what changed
	@$(COMMAND) spec generate

bench: .venv/.dev .venv/vendor-adapters ## Measure us beside the vendor; RUNS=folder adds agent runs
	@PYTHONPATH=.venv/vendor-adapters $(BIN)/python -m tests.bench $(if $(RUNS),--runs "$(RUNS)") $(ARGS)

.venv/.python:
	$(PYTHON) -m venv .venv
	@touch $@

.venv/.cli: .venv/.python pyproject.toml requirements.lock
	$(INSTALL) -e '.[cli]'
	@touch $@

.venv/.generate: .venv/.python pyproject.toml requirements.lock
	$(INSTALL) -e '.[cli,generate]'
	@touch $@

# uv installs the six frameworks five times as fast. It does not read pip's settings, so where
# only pip can reach an index, pip takes over.
.venv/.dev: .venv/.python pyproject.toml requirements.lock
	$(INSTALL) uv
	$(INSTALL_WITH_UV) -e '.[dev]' || $(INSTALL) -e '.[dev]'
	@touch .venv/.cli .venv/.generate $@

# Tests read the tool builder of each version, and import nothing else from it.
.venv/needle-%: | .venv/.python
	$(INSTALL) --no-deps --target $@ cactus-needle==$*

# LiteLLM's proxy caps packages that the lock has newer versions of.
.venv/proxy/.ready: pyproject.toml
	$(PYTHON) -m venv .venv/proxy
	.venv/proxy/bin/python -m pip install --quiet --disable-pip-version-check \
		-e '.[cli,redis]' 'litellm[proxy]==1.116.0' pytest
	@touch $@

# One of these asks for that proxy, which the benchmark does not use.
.venv/vendor-adapters: | .venv/.python
	$(INSTALL) --no-deps --target $@ \
		needlepath-langchain==0.2.1 needlepath-litellm==0.2.1 needlepath-strands==0.1.2
