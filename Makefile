VERSION := $(shell cat .python-version)
PYTHON ?= $(shell python$(VERSION) -V >/dev/null 2>&1 && echo python$(VERSION) || echo python3)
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

# An environment of another Python is emptied and made again, however new its files are.
MINOR := -c 'import sys; print(sys.version_info[:2])'
ifneq ($(shell $(BIN)/python $(MINOR) 2>/dev/null),$(shell $(PYTHON) $(MINOR)))
.PHONY: $(READY)
CLEAR := --clear
endif

$(READY): requirements.lock setup.cfg
	$(PYTHON) -m venv $(CLEAR) .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --editable .
	touch $@
