# Every target sets up what it needs. Python 3.15 and make are enough, except where a target says more.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PYTEST := -m pytest -q -n 2 --dist worksteal

.PHONY: demo test test-engines on-spark on-postgres in-browser test-installs lint sql bench bench-scale coverage fuzz reference

$(VENV)/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c constraints.txt uv
	$(BIN)/uv pip install -q -p $(VENV) -c constraints.txt -e '.[dev]'
	touch $@

$(VENV)/engines-ready: $(VENV)/ready
	$(BIN)/uv pip install -q -p $(VENV) -c constraints.txt -e '.[postgres,spark]' playwright
	touch $@

# The peers, in an environment of their own. Several have no build for Python 3.15, so uv finds or fetches 3.14.
.venv-peers/ready: $(VENV)/ready benchmarks/peers.txt
	$(BIN)/uv venv -q --clear --no-project -p 3.14 $(@D)
	$(BIN)/uv pip install -q -p $(@D) -r benchmarks/peers.txt
	touch $@

demo: $(VENV)/ready
	$(BIN)/survsql demo --report mgus2-report.html

test: $(VENV)/ready
	$(BIN)/python $(PYTEST)

# Needs PostgreSQL, Java 17 and Chromium, which it installs on Debian.
test-engines: $(VENV)/engines-ready
	.ci/debian-packages postgresql default-jre-headless chromium fonts-dejavu-core
	$(MAKE) -j2 --output-sync on-spark on-postgres in-browser

on-spark on-postgres: on-%:
	$(BIN)/python -m pytest -q --engine $*

in-browser:
	$(BIN)/python -m pytest -q --needing browser

# Installs from a wheel and a git URL, runs on the oldest sqlglot allowed, and reads other packages' curves.
test-installs: $(VENV)/ready .venv-peers/ready
	.ci/installed
	$(BIN)/uv venv -q --clear -p $(BIN)/python .venv-oldest
	$(BIN)/uv pip install -q -p .venv-oldest -e . 'sqlglot==30.17.*' pytest pytest-timeout
	.venv-oldest/bin/python -m pytest -q tests/test_oldest_sqlglot.py --needing oldest
	$(BIN)/python -m pytest -q --needing recipes tests/test_docs.py

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

sql: $(VENV)/ready
	$(BIN)/python -m survsql.macros.generate sql/survsql.sql

bench: .venv-peers/ready
	.ci/debian-packages r-cran-riskregression r-cran-survival
	$(BIN)/python -m benchmarks.run --peers .venv-peers/bin/python

bench-scale: $(VENV)/engines-ready .venv-peers/ready
	.ci/debian-packages postgresql
	$(BIN)/python -m benchmarks.scale --peers .venv-peers/bin/python

coverage: $(VENV)/ready
	$(BIN)/python -m benchmarks.coverage

fuzz: $(VENV)/ready
	$(BIN)/python tests/formula_fuzz.py 300

reference: .venv-peers/ready
	.ci/debian-packages r-cran-riskregression r-cran-survival
	Rscript tests/data/regenerate.R
	.venv-peers/bin/python tests/data/regenerate_peers.py
