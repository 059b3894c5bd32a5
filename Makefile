PYTHON ?= python3
TEXT ?= LICENSE
VENV ?= .venv
BIN := $(VENV)/bin

# cuda12 or cuda13 to match the NVIDIA driver and its GPUs, and nothing without one.
CUDA := $(shell $(PYTHON) -I src/gpmr/devices/nvidia.py 2>/dev/null)

EXTRAS.run := $(CUDA)
EXTRAS.test := test,$(or $(CUDA),nvrtc)
EXTRAS.lint := lint
EXTRAS.bench := bench$(CUDA:%=,%)

PYTEST := $(BIN)/pytest -n auto --maxprocesses 8 --dist loadgroup
SLOW := ray or s3 or wheel or benchmarks or large
TWO_WORKERS := -m "not ($(SLOW))" --two-workers local --ignore tests/compiler \
	-k "api or not [python"

.PHONY: run test test-slow test-all install-test lint bench

run: $(VENV)/run.$(CUDA)
	$(BIN)/gpmr wordcount $(TEXT) --top 10

test: $(VENV)/test.$(CUDA)
	$(PYTEST) -m "not ($(SLOW))" --no-optimize $(ARGS)

# The second run finds most of its builds in the cache that `make test` leaves.
test-slow: $(VENV)/test.$(CUDA)
	$(PYTEST) --optimize marked -m "$(SLOW) or optimized"
	$(PYTEST) --no-optimize $(TWO_WORKERS)

# The same tests as the two above, without repeating those that are marked `optimized`.
test-all: $(VENV)/test.$(CUDA)
	$(PYTEST) --optimize marked
	$(PYTEST) --optimize marked $(TWO_WORKERS)

install-test: $(VENV)/test.$(CUDA)

lint: $(VENV)/lint.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/bench.$(CUDA)
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c "import sys; sys.version_info < (3, 11) and sys.exit('gpmr needs Python 3.11 or later; try make PYTHON=python3.12')"
	$(PYTHON) -m venv $(VENV)

# Each target's stamp names the CUDA extra, so installing a driver installs that too.
$(sort $(VENV)/run.$(CUDA) $(VENV)/test.$(CUDA) $(VENV)/lint. $(VENV)/bench.$(CUDA)): $(VENV)/%: pyproject.toml | $(BIN)/pip
	$(if $(CUDA:cuda13=),@$(BIN)/pip uninstall --quiet --yes cupy-cuda13x 2>/dev/null)
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile --editable ".$(patsubst %,[%],$(EXTRAS.$(basename $*)))"
	@touch $@
