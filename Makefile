PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

DATA ?= data
RUNS ?= runs
DEVICE ?= cuda

.PHONY: bench demo docs gpu-check test lint format

demo: $(READY)
	$(BIN)/textvae demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

bench: $(READY)
	$(BIN)/pip install --quiet --constraint requirements.lock --editable '.[bench]'
	$(BIN)/python -m benchmarks.speed $(DATA) $(RUNS) $(ARGS)

gpu-check: $(READY)
	$(BIN)/pytest tests/devices/test_jobs.py --device $(DEVICE) $(ARGS)
	$(BIN)/python -m benchmarks.devices $(DEVICE)

docs: $(READY)
	$(BIN)/python docs/build_api.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(READY): requirements.lock setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
