# Each target sets up what it needs under .venv/ and .cache/. ARGS goes to the command that it runs.

# Not 3.15, for which lz4 and CleverCSV have no wheels yet, so that pip would compile them.
PYTHON ?= python$(shell cat .python-version)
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

.venv/pyvenv.cfg: .python-version
	@$(PYTHON) -c '' 2> /dev/null \
		|| { echo 'make needs $(PYTHON). Install it, or name it: make PYTHON=/path/to/python $(MAKECMDGOALS)' >&2; exit 1; }
	@$(PYTHON) -m venv --clear .venv

.venv/runtime-installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	@echo 'Installing adbandit into .venv' >&2
	@$(PIP) $(PINNED) $(BIN)/pip install --quiet --editable .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt .venv/pyvenv.cfg
	@echo 'Installing adbandit and its development tools into .venv' >&2
	@$(PIP) $(PINNED) $(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/runtime-installed
