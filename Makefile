PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test lint api papers stress benchmarks

demo: $(VENV)/.base
	$(BIN)/sparsirls demo

test: $(VENV)/.with-test
	$(BIN)/pytest -q -n auto

lint: $(VENV)/.with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api: $(VENV)/.with-docs
	$(BIN)/pdoc --docformat numpy -o build/api sparsirls sparsirls.estimators

papers: $(VENV)/.base
	$(BIN)/python -m experiments.papers $(ARGS)

stress: $(VENV)/.with-test
	$(BIN)/python -m experiments.stress $(ARGS)

benchmarks: $(VENV)/.with-benchmarks
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m experiments.benchmarks $(ARGS)

$(VENV)/.base: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.with-%: $(VENV)/.base
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
