# Every target sets up what it needs in .venv, at the versions of requirements.lock.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint requirements.lock --editable

.PHONY: demo test lint docs check-install check-oldest lock

demo: $(VENV)/.runtime
	$(BIN)/winnowrec demo

# One worker a core, and one thread a worker.
test: $(VENV)/.development
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -q -n auto --maxprocesses 8 --dist loadfile

lint: $(VENV)/.development
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/circles.py winnowrec

# The site goes to site/. A broken link or reference fails the build.
docs: $(VENV)/.development
	$(BIN)/mkdocs build --strict

check-install:
	PYTHON=$(PYTHON) bash .ci/install

check-oldest:
	PYTHON=$(PYTHON) bash .ci/oldest

# Record the versions now in .venv. A label such as +cpu goes, so that any build of torch fits.
lock:
	$(BIN)/python -m pip freeze --exclude-editable | sed 's/+[a-z0-9.]*$$//' > requirements.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "winnowrec needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

$(VENV)/.development: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[dev,serve,study,ray]'
	touch $@ $(VENV)/.runtime
