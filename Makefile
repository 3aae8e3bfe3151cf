PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench

demo: .venv/.base
	$(BIN)/tnt-gym learn

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -n 2 --dist loadfile

bench: .venv/.bench
	$(BIN)/python -m benchmarks

.venv/.base: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

# torch goes first, pinned, so that Stable-Baselines3 does not choose a build of its own.
.venv/.dev: .venv/.base
	$(BIN)/pip install -q torch==2.13.0
	$(BIN)/pip install -q -e ".[sb3,cluster,dev]"
	touch $@

.venv/.bench: .venv/.dev
	$(BIN)/pip install -q -e ".[bench]"
	touch $@
