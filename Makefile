PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: figures lab test lint export notebooks benchmarks

figures: $(VENV)/.base  ## Redraw every figure and table
	$(BIN)/vlmcap rebuild

lab: $(VENV)/.lab  ## Open JupyterLab
	$(BIN)/jupyter lab nbs

test: lint  ## Lint, run the library notebooks' examples, then pytest
	$(BIN)/nbdev-test --flags models
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

export: $(VENV)/.dev  ## Format the notebooks and write vlmcap/ from them
	$(BIN)/ruff format --quiet
	$(BIN)/nbdev-export

notebooks: export  ## Refresh the outputs stored in the library notebooks
	$(BIN)/nbdev-test --save --flags models
	$(BIN)/nbdev-clean

benchmarks: $(VENV)/.dev  ## Time vlmcap beside other tools
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || exit 1; done

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "vlmcap needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.base: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

$(VENV)/.lab: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[lab]'
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[all,dev]'
	@touch $@
