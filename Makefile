PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e

.PHONY: chat install test lint package docs chaos bench

chat: install
	@$(BIN)/cauce chat

install: .venv/.installed

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile

package: .venv/.installed-dev
	.ci/package

docs: .venv/.installed-dev
	$(BIN)/python docs/generate.py

chaos: .venv/.installed-dev
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m bench.run $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("cauce needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing cauce into .venv ..."
	@$(INSTALL) '.[all]'
	@touch $@

.venv/.installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing cauce and its test tools into .venv ..."
	@$(INSTALL) '.[dev]'
	@touch $@ .venv/.installed
