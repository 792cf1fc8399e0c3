PYTHON ?= python3.15
BIN := .venv/bin

.PHONY: quickstart test lint speed install

quickstart: install
	$(BIN)/streasoner run

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

speed: install
	$(BIN)/python -m tests.speed.run $(ARGS)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
