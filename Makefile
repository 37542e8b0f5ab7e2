PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: help install demo test lint format bench docs

help: ## List the targets
	@grep -E '^[a-z]+:.*##' Makefile | sed -E 's/:.*## /\t/'

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

install: $(INSTALLED) ## Install into .venv

demo: install ## Run the product on a simulated team
	$(BIN)/specmeter demo

test: install ## Run the tests
	$(BIN)/pytest --numprocesses auto -rs

lint: install ## Check style, types and import rules
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: install ## Fix style
	$(BIN)/ruff check --fix
	$(BIN)/ruff format

bench: install ## Measure every speed, disk and memory target, beside MLflow
	$(BIN)/python -m benchmarks

docs: install ## Regenerate the schema and CLI references
	$(BIN)/python docs/generate.py
