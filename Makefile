PYTHON ?= python3
BIN := .venv/bin
TRAIN := $(BIN)/python -m latentmdp.train

.PHONY: install demo donut test lint lock

install: .venv/installed
	@tools/system-packages egl

.venv/installed: requirements.lock pyproject.toml setup.py
	@tools/system-packages venv $(PYTHON)
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --requirement requirements.lock --editable .
	touch $@

demo: install
	$(TRAIN) --gin_file=gin_configs/rcb_walker_small.gin --root_dir=runs/demo

test: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lock:  # Needs uv.
	uv pip compile pyproject.toml --extra=dev --universal --python-version=3.11 \
		--no-header --no-annotate --quiet --output-file=requirements.lock
