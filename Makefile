# Every target sets up what it needs. Choose other versions with `make test TORCH=2.14.1 EVOX=1.3.0`.
TORCH ?= 2.13.0
EVOX ?= 1.4.1
PYTHON ?= python3
VENV ?= .venv
# "pytest" leaves out JAX, and so skips the comparisons with it.
TEST_GROUP ?= test
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)

BIN := $(abspath $(VENV))/bin
PIP := $(BIN)/python -m pip install --quiet
export PATH := $(BIN):$(PATH)
export MAX_JOBS ?= $(JOBS)

# The files of a list in tools/sources.py.
sources = $(shell $(PYTHON) tools/sources.py $(1))
TIDY_FLAGS = -x c++ -std=c++20 -Icsrc -Wall -Wextra -DAT_PER_OPERATOR_HEADERS -isystem \
  $(shell $(BIN)/python -c 'import torch.utils.cpp_extension as e; print(e.include_paths()[0])') \
  -isystem $(shell $(BIN)/python -c 'import sysconfig; print(sysconfig.get_path("include"))')

.PHONY: build demo demo-evox demo-features test bench lint format clean

build: $(VENV)/torch-$(TORCH).done
	python setup.py --quiet build_ext --inplace

demo: build
	python examples/bounded_optimisation.py

demo-evox: build $(VENV)/evox-$(EVOX).done $(VENV)/plot.done
	python examples/evox_run.py $(ARGS)

demo-features: build $(VENV)/plot.done
	python examples/panel_features.py $(ARGS)

test: build $(VENV)/$(TEST_GROUP).done
	python -m pytest -n $(JOBS) $(ARGS)

bench: build $(VENV)/bench.done
	python -m benchmarks $(ARGS)

lint: build $(VENV)/lint.done $(VENV)/bench.done $(VENV)/plot.done
	ruff check
	ruff format --check
	mypy
	clang-format --dry-run --Werror $(call sources,LINTED)
	printf '%s\n' $(call sources,tidied) | xargs -P $(JOBS) -I{} clang-tidy --quiet {} -- $(TIDY_FLAGS)

format: $(VENV)/lint.done
	ruff check --fix-only
	ruff format
	clang-format -i $(call sources,LINTED)

clean:
	rm -rf build evox_ops/*.so evox_ops/_build_record.py

include tools/cuda.mk tools/sanitize.mk

# The .pth file lets the environment import the package from any folder.
$(VENV)/python.done:
	$(PYTHON) -m venv $(VENV)
	$(PIP) 'pip>=25.1'
	pwd > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/evox_ops.pth"
	touch $@

$(VENV)/torch-$(TORCH).done: $(VENV)/python.done pyproject.toml
	$(PIP) torch==$(TORCH) --group build
	rm -f $(VENV)/torch-*.done
	touch $@

# After torch, or pip would fetch the newest one for EvoX.
$(VENV)/evox-$(EVOX).done: $(VENV)/torch-$(TORCH).done
	$(PIP) evox==$(EVOX)
	rm -f $(VENV)/evox-*.done
	touch $@

# These two groups hold EvoX.
$(VENV)/test.done $(VENV)/bench.done: | $(VENV)/evox-$(EVOX).done

$(VENV)/%.done: $(VENV)/python.done pyproject.toml
	$(PIP) --group $*
	touch $@
