# Each target sets up what it needs in .venv. `make test PYTEST_ARGS="-m 'not kafka'"` and
# `make bench BENCH_ARGS=--help` pass options on.
PYTHON ?= python3
# More than the cores, since the Kafka tests mostly wait.
TEST_WORKERS ?= 6

BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: help demo test lint kafka bench

help:
	@echo "make demo    the whole loop on simulated traffic, in about a minute"
	@echo "make test    all tests; those on Kafka need Docker, or Java 17+ and Maven"
	@echo "make lint    ruff, mypy, and that imports run one way"
	@echo "make kafka   Apache Kafka on 127.0.0.1:9092 until Ctrl-C; needs Java 17+ and Maven"
	@echo "make bench   the worker beside other stream processors; needs Java 17+ and Maven"

demo: .venv/runtime-installed
	@$(BIN)/grounded-decision demo

# The tests start hundreds of processes, which under PYTHONDONTWRITEBYTECODE would each compile.
test: .venv/dev-installed
	@$(BIN)/python -m compileall -q grounded_decision worker
	$(BIN)/python -m pytest --numprocesses $(TEST_WORKERS) --dist worksteal $(PYTEST_ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports --no-cache --no-logo

kafka:
	@$(PYTHON) -m tests.support.broker

bench: .venv/dev-installed
	@$(BIN)/python -m benchmarks.throughput $(BENCH_ARGS)

# Keyed on pip, which a `venv` that failed halfway does not leave behind.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/runtime-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing grounded-decision in .venv"
	@$(INSTALL) --editable .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing grounded-decision and its development tools in .venv"
	@$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/runtime-installed
