# Each target sets up what it needs in .venv, from the versions in requirements.lock.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs reference benchmarks setup lock

demo: setup
	$(BIN)/probseg demo -o demo-output

test: setup
	@$(BIN)/pytest -n 2 --dist worksteal

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/mkdocs build --strict --quiet

reference: setup
	$(BIN)/python docs/make_reference.py

benchmarks: setup
	$(BIN)/python benchmarks/run.py

setup: .venv/installed

.venv/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@

lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-annotate \
		--custom-compile-command "make lock" --output-file requirements.lock
