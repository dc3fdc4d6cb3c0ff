PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt -e
# Twice as many as two cores, since most tests wait for a program or a timer.
PYTEST := $(BIN)/pytest -n 4 --dist loadfile

# The agent CLIs that the tests run. providers/agent_cli/known.py has the same versions.
GEMINI_CLI := .tools/gemini-cli-0.72.0
OPENCODE := .tools/opencode-1.19.5
CODEX := .tools/codex-0.172.0
BIOME := .tools/biome-2.6.12
AXE := .tools/axe-core-4.14.1
NPM_INSTALL = npm install --prefix $@ --silent --ignore-scripts --no-package-lock

.PHONY: chat install agent-clis test test-slow lint package docs chaos bench

chat: install
	@$(BIN)/cauce chat

install: .venv/.installed

test: .venv/.installed-dev
	$(PYTEST) -m 'not slow'

test-slow: .venv/.installed-dev $(if $(shell command -v npm),$(GEMINI_CLI) $(AXE))
	$(PYTEST) -m slow

agent-clis: $(GEMINI_CLI) $(OPENCODE) $(CODEX)

$(GEMINI_CLI):
	$(NPM_INSTALL) @google/gemini-cli@$(lastword $(subst -, ,$@)) || { rm -rf $@; false; }

$(OPENCODE):
	$(NPM_INSTALL) opencode-ai@$(lastword $(subst -, ,$@)) || { rm -rf $@; false; }
	cd $@/node_modules/opencode-ai && node postinstall.mjs

$(CODEX):
	$(NPM_INSTALL) @openai/codex@$(lastword $(subst -, ,$@)) || { rm -rf $@; false; }

$(BIOME):
	$(NPM_INSTALL) @biomejs/biome@$(lastword $(subst -, ,$@)) || { rm -rf $@; false; }

$(AXE):
	$(NPM_INSTALL) axe-core@$(lastword $(subst -, ,$@)) || { rm -rf $@; false; }

package: .venv/.installed-dev
	.ci/package

docs: .venv/.installed-dev
	$(BIN)/python docs/generate.py

chaos: .venv/.installed-dev
	$(BIN)/python -m tests.chaos.run $(ARGS)

bench: .venv/.installed-dev
	$(BIN)/python -m bench.run $(ARGS)

lint: .venv/.installed-dev $(BIOME)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIOME)/node_modules/.bin/biome ci --error-on-warnings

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
