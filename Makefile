PYTHON ?= python3
# One of the peers needs Python 3.12, so the benchmarks take the newest that works here.
BENCH_PYTHON ?= $(shell for python in python3.14 python3.13 python3.12 $(PYTHON); do \
	$$python -c '' 2>/dev/null && echo $$python && break; done)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-faults lint soak bench

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py $(URL)

test: $(VENV)/installed
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

test-faults: $(VENV)/servers-installed
	$(BIN)/pytest -n 2 -m slow $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/installed
	$(BIN)/python -m tests.soak $(ARGS)

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks.compare
	.venv-bench/bin/python -m benchmarks.features

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

$(VENV)/servers-installed: $(VENV)/installed
	$(BIN)/pip install --quiet --editable '.[servers]'
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv-bench/installed: pyproject.toml benchmarks/requirements.txt
	$(BENCH_PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable '.[dashboard]' -r benchmarks/requirements.txt
	touch $@
