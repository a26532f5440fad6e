PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint api installs

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/idxverify prove '(i*n + j) // n == i' --assume '0 <= j < n'
	$(BIN)/idxverify check examples/split_then_pad.txt
	$(BIN)/idxverify run examples/split_then_pad.txt --size i0=1000 --source

test: $(READY)
	$(BIN)/python -m proofs
	$(BIN)/python -m pytest -q -n auto

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites docs/api.md from the docstrings.
api: $(READY)
	$(BIN)/python docs/build_api.py

# Fresh environments with the packages of CUDA 12 and of CUDA 13 each compile a kernel.
installs:
	PYTHON=$(PYTHON) tests/installs.sh cuda12 cuda13
