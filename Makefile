# Without PYTHON=..., it is the first of python3, python3.12 and python3.11 that latentmdp supports.
PYTHON ?=
# CUDA's libraries take 3 GB, so they come only where there is an NVIDIA card, or with CUDA=1.
CUDA ?= $(shell nvidia-smi --list-gpus 2>/dev/null | grep -q '^GPU' && echo 1)
BIN := .venv/bin
TRAIN := $(BIN)/python -m latentmdp.train
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --editable .
LOCK := $(BIN)/uv pip compile pyproject.toml --python-version=3.11 --no-header --no-annotate --quiet

.PHONY: install demo donut test test-core test-tf-agents test-gpu bench results records lint lock

install: .venv/installed $(if $(filter 1,$(CUDA)),.venv/cuda-installed)
	@tools/system-packages egl

.venv/installed: requirements.lock pyproject.toml setup.py
	@command -v python3 >/dev/null || tools/system-packages venv python3
	python=$$(tools/find-python $(PYTHON)) && tools/system-packages venv "$$python" && \
		"$$python" -m venv .venv
	$(BIN)/python -m pip install --quiet uv
	$(INSTALL) --python=.venv --requirement=requirements.lock
	touch $@

.venv/cuda-installed: requirements-cuda.lock .venv/installed
	$(INSTALL) --python=.venv --requirement=$<
	touch $@

# TF-Agents pins versions that mypy cannot work with, so it has an environment of its own.
.venv/tf-agents/installed: requirements-tf-agents.lock .venv/installed
	$(BIN)/python -m venv --without-pip .venv/tf-agents
	$(INSTALL) --python=.venv/tf-agents --requirement=$<
	touch $@

.venv/dopamine/installed: benchmarks/peers/dopamine.in .venv/installed
	$(BIN)/python -m venv --without-pip .venv/dopamine
	$(BIN)/uv pip install --quiet --compile-bytecode --python=.venv/dopamine --requirement=$<
	touch $@

demo: install
	$(TRAIN) --gin_file=gin_configs/demo.gin --root_dir=runs/demo

donut: install
	$(TRAIN) --gin_file=gin_configs/donut_deepmdp_tuned.gin --root_dir=runs/donut/one-track
	$(TRAIN) --gin_file=gin_configs/donut4_deepmdp_tuned.gin --root_dir=runs/donut/four-tracks
	$(BIN)/python -m latentmdp.heatmaps --output_dir=runs/donut \
		--root_dir=runs/donut/one-track --root_dir=runs/donut/four-tracks

test: test-core test-tf-agents

test-core: install
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal

# The suite above hides any GPU, since it asks for exact results. These tests use one if there is one.
test-gpu: install
	LATENTMDP_TEST_GPU=1 $(BIN)/python -m pytest tests/gpu

test-tf-agents: install
	@if $(BIN)/python -c 'import sys; sys.exit(sys.version_info >= (3, 12))'; then \
		$(MAKE) .venv/tf-agents/installed && .venv/tf-agents/bin/python -m pytest tests/tfagents/*.py; \
	else echo "Skipping TF-Agents, which needs Python 3.11."; fi

bench: install
	$(BIN)/python -m benchmarks.speed

results: install
	$(BIN)/python -m benchmarks.results.page

# This takes days on a laptop. The search comes first, since it leaves the offline study's dataset.
STUDIES := $(wildcard control/claims/search/*.gin control/claims/*.gin atari/claims.gin)
STUDIES += $(patsubst %.jsonl,%.gin,$(wildcard */small/*.jsonl))
records: install
	set -e; for study in $(basename $(filter-out %/shared.gin,$(STUDIES))); do \
		$(BIN)/python -m latentmdp.sweep --gin_file=$$study.gin --root_dir=runs/$$study; \
		$(BIN)/python -m benchmarks.results.records runs/$$study $$study.gin; \
	done

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

lock: install
	$(LOCK) --extra=dev --universal --output-file=requirements.lock
	$(LOCK) --extra=cuda --universal --constraint=requirements.lock --output-file=requirements-cuda.lock
	$(LOCK) --extra=tf-agents --extra=test --output-file=requirements-tf-agents.lock
