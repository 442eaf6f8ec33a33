# Each target sets up what it needs under .venv/ and .cache/. ARGS goes to the command that it runs.

# On a newer Python, the pinned numpy, scipy and lz4 have no wheels, and pip would compile them.
IS_SUPPORTED := -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
PYTHON ?= $(shell for python in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$python $(IS_SUPPORTED) 2> /dev/null && break; done; echo $$python)
BIN := .venv/bin
PIP := PIP_CACHE_DIR=.cache/pip PIP_DISABLE_PIP_VERSION_CHECK=1
PINNED := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile
REDIS_TESTS := tests/contract/test_store.py tests/contract/test_connection.py

.PHONY: help demo test test-redis lint format services bench soak dashboards constraints

help:
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-12s %s\n", $$1, $$2}' Makefile

demo: .venv/runtime-installed ## Run the embedded demo; needs no servers
	@$(BIN)/adbandit demo $(ARGS)

test: .venv/dev-installed ## Run every test, on real servers
	@$(BIN)/python -m compileall -q adbandit monitoring optimizer producer
	$(PYTEST) $(ARGS)

test-redis: .venv/dev-installed ## Run the store's tests again on the newest Redis and Valkey
	ADBANDIT_TEST_REDIS=redis-server $(PYTEST) $(REDIS_TESTS) tests/integration/test_memory.py $(ARGS)
	ADBANDIT_TEST_REDIS=valkey-server $(PYTEST) $(REDIS_TESTS) $(ARGS)

lint: .venv/dev-installed ## Check style, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev-installed ## Fix what ruff can fix
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

services: .venv/dev-installed ## Start Kafka, Redis and Prometheus, and print the settings to export
	@$(BIN)/python -m tests.support.servers $(ARGS)

bench: .venv/dev-installed ## Measure throughput and latency
	$(BIN)/python -m benchmarks $(ARGS)

soak: .venv/dev-installed ## Check the counts through a long run of injected faults
	$(BIN)/python -m tests.faults.soak $(ARGS)

dashboards: .venv/dev-installed ## Write the Grafana dashboards' JSON
	$(BIN)/python -m monitoring.grafana.generate

constraints: ## Pin every dependency, from a clean resolve
	$(PYTHON) -m venv --clear .cache/resolve
	$(PIP) .cache/resolve/bin/pip install --quiet --no-compile --editable '.[dev]' hatchling editables
	echo '# Written by `make constraints`.' > .cache/resolve/pins
	$(PIP) .cache/resolve/bin/pip list --format freeze --exclude adbandit --exclude pip --exclude setuptools \
		>> .cache/resolve/pins
	mv .cache/resolve/pins constraints.txt
	rm -r .cache/resolve

$(BIN)/pip:
	@$(PYTHON) $(IS_SUPPORTED) 2> /dev/null \
		|| { echo 'make needs Python 3.11 to 3.14. Install one, or name it: make PYTHON=/path/to/python $(MAKECMDGOALS)' >&2; exit 1; }
	@$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing adbandit into .venv' >&2
	@$(PIP) $(PINNED) $(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo 'Installing adbandit and its development tools into .venv' >&2
	@$(PIP) $(PINNED) $(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/runtime-installed
