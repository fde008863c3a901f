PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

# The Quarto on the path, or else conda-forge's, kept in the environment. CONDA=conda or CONDA=mamba works too.
CONDA ?= micromamba
QUARTO := $(if $(shell command -v quarto),,$(abspath $(VENV))/quarto)

# Each base dependency at the lowest version that pyproject.toml allows.
FLOORS := $(VENV)/floors
LOWEST := import tomllib; print(*(need.replace(">=", "==") for need in tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"]), sep="\n")

.PHONY: figures lab docs test lint floors export notebooks benchmarks

figures: $(VENV)/.base  ## Redraw every figure and table
	$(BIN)/vlmcap rebuild

lab: $(VENV)/.lab  ## Open JupyterLab
	$(BIN)/jupyter lab nbs

docs: $(VENV)/.docs $(QUARTO:%=%/bin/quarto)  ## Build the site in _site/, and check its links
	$(QUARTO:%=$(CONDA) run --prefix %) $(BIN)/python docs/site/build_site.py

test: lint  ## Lint, run the library notebooks' examples and pytest, and say what had to be left out
	$(BIN)/nbdev-test --flags "extras $$($(BIN)/python tests/needs.py)"
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

floors: $(FLOORS)/.base  ## Run the default rebuild and the tour with the oldest dependencies allowed
	$(FLOORS)/bin/vlmcap rebuild --force --out $(FLOORS)/out
	diff figures/README.md $(FLOORS)/out/figures/README.md
	PATH="$(abspath $(FLOORS))/bin:$$PATH" papermill --no-progress-bar nbs/index.ipynb $(FLOORS)/out/tour.ipynb

export: $(VENV)/.dev  ## Format the notebooks and write vlmcap/ from them
	$(BIN)/ruff format --quiet
	$(BIN)/nbdev-export

notebooks: export  ## Refresh the outputs stored in the library notebooks
	$(BIN)/nbdev-test --save --flags "extras $$($(BIN)/python tests/needs.py)"
	$(BIN)/nbdev-clean --fname nbs/lib
	$(BIN)/nbdev-clean --fname nbs/index.ipynb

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

$(VENV)/.docs: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[docs]'
	@touch $@

$(abspath $(VENV))/quarto/bin/quarto: | $(BIN)/python
	@command -v $(CONDA) >/dev/null || { echo "The site needs Quarto 1.9. Install it from quarto.org, or install micromamba, or run: make docs CONDA=conda" >&2; exit 1; }
	$(CONDA) create --yes --quiet --prefix $(QUARTO) --override-channels --channel conda-forge quarto=1.9

$(FLOORS)/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m venv --clear $(FLOORS)
	$(BIN)/python -c '$(LOWEST)' > $(FLOORS)/lowest.txt
	$(FLOORS)/bin/python -m pip install --quiet --constraint $(FLOORS)/lowest.txt --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[all,dev]'
	@touch $@ $(VENV)/.docs
