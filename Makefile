PYTHON ?= python$(shell cat .python-version)
PYTHON_3_10 ?= python3.10
BIN := .venv/bin
INSTALLED := .venv/.installed
# As Cygnet sets up its own workers.
ONE_CORE := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MALLOC_MMAP_THRESHOLD_=33554432 MALLOC_TRIM_THRESHOLD_=268435456
PYTEST := $(ONE_CORE) $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo test test-slow test-oldest test-gpu lint bench peers docs

demo: $(INSTALLED)
	$(BIN)/cygnet demo

test: $(INSTALLED)
	$(PYTEST) -m "not slow"

test-slow: $(INSTALLED)
	$(PYTEST) -m slow

# Needs an NVIDIA GPU, and fails without one.
test-gpu: $(INSTALLED)
	$(BIN)/python benchmarks/gpu.py cuda
	$(PYTEST) tests/cloud/test_learned_rankers.py -k "cuda or gpu"
	scratch=$$(mktemp -d) && trap 'rm -rf $$scratch' EXIT && \
		CYGNET_CACHE=$$scratch/cache $(BIN)/cygnet run launch --accelerator cuda --out $$scratch/runs

# The reader and the statistics, with their libraries at the lower bounds in pyproject.toml.
OLDEST := numba|numpy|openpyxl|pandas|pyarrow|pydantic|scipy|tea-tasting
test-oldest: .oldest
	PYTHONPATH=$(CURDIR)/.oldest $(PYTEST) tests/cygnet/ingestion tests/cygnet/stats tests/cygnet/commands/test_analyze.py

.oldest: $(INSTALLED)
	rm -rf $@
	$(BIN)/python -m pip install --quiet --no-warn-conflicts --target $@ \
		$$(sed -nE 's/^ *"($(OLDEST))>=([0-9.]+).*/\1==\2/p' pyproject.toml)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(ONE_CORE) $(BIN)/python benchmarks/rates.py

peers:
	$(PYTHON) -m venv .peers/sardine
	.peers/sardine/bin/pip install sardine-rec==1.0.8
	$(PYTHON_3_10) -m venv .peers/recsim
	.peers/recsim/bin/pip install --no-deps recsim-ng==0.1.2
	.peers/recsim/bin/pip install --requirement benchmarks/peers/recsim.txt

docs: $(INSTALLED)
	$(BIN)/python -X utf8 -c "from scenarios.template import render_settings_reference as render; print(render(), end='')" > docs/settings.md
	$(BIN)/python -X utf8 docs/generate_api_reference.py > docs/api.md

$(INSTALLED): pyproject.toml constraints.txt
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
