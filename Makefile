PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Under PYTHONDONTWRITEBYTECODE, every process that a test starts would compile these again.
PACKAGES := queuety_async backends cli tests benchmarks

.PHONY: demo test test-slow lint soak bench

demo: .venv-demo/installed
	.venv-demo/bin/python examples/demo.py $(URL)

test: $(VENV)/installed
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -n 2 -m "not slow" $(ARGS)

test-slow: $(VENV)/installed
	$(BIN)/python -m compileall -q $(PACKAGES)
	$(BIN)/pytest -n 2 -m slow $(ARGS)

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

soak: $(VENV)/installed
	$(BIN)/python -m tests.soak $(ARGS)

bench: .venv-bench/installed
	.venv-bench/bin/python -m compileall -q $(PACKAGES)
	-npm install --silent --prefix benchmarks/graphile
	.venv-bench/bin/python -m benchmarks.compare
	.venv-bench/bin/python -m benchmarks.features

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

.venv-demo/installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet --editable .
	touch $@

.venv-bench/installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --editable '.[dashboard]' -r benchmarks/requirements.txt
	touch $@
