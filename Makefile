PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs guides

demo: .venv/ready
	$(BIN)/discover demo

# Each core has a worker, so a second thread for linear algebra would only wait for its turn.
test: .venv/ready
	$(BIN)/python -c "from discover.evaluators.series.scorer import SeriesScorer; SeriesScorer.warm_up()"
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p discover
	$(BIN)/lint-imports

docs: .venv/ready
	$(BIN)/mkdocs build --strict

# The tests follow the README and the guides. This writes their outputs and pictures anew.
guides: .venv/ready
	DISCOVER_RENEW=1 $(BIN)/pytest tests/docs

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev,ray]"
	touch $@
