# The two ways to test csrc/cuda; see docs/cuda.md. Each tests a copy of the package under build/,
# which leaves the library that `make build` put in evox_ops/ as it is.
CUDA_TORCH ?= 2.14.1
CUDA_VENV ?= .venv-cuda
TORCH_CUDA_ARCH_LIST ?= 9.0

.PHONY: test-cuda test-cuda-host

# Copies all that the tests read to the folder $(1).
TESTED := evox_ops tests benchmarks examples csrc docs tools Makefile README.md LICENSE \
  pyproject.toml setup.py
copy_to = mkdir -p $(1) && (cd $(1) && rm -rf $(TESTED)) && cp -pR $(TESTED) $(1)

# With nvcc, for a CUDA build of torch. Any warning, such as that of a register spill, is an error.
# The CPU kernels are the objects that `make build` made.
test-cuda: export PATH := $(abspath $(CUDA_VENV))/bin:$(PATH)
test-cuda: export EVOX_OPS_CUDA := 1
test-cuda: cuda-venv
	$(call copy_to,build/cuda)
	TORCH_CUDA_ARCH_LIST='$(TORCH_CUDA_ARCH_LIST)' EVOX_OPS_CXXFLAGS=-O0 \
	NVCC_APPEND_FLAGS='-Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error' \
	python setup.py --quiet build_ext --build-temp build/cuda/objects --build-lib build/cuda
	cd build/cuda && PYTHONPATH=$$PWD python -m pytest -n $(JOBS) $(ARGS)

.PHONY: cuda-venv
cuda-venv:
	$(MAKE) VENV=$(CUDA_VENV) TORCH=$(CUDA_TORCH) \
	  $(CUDA_VENV)/torch-$(CUDA_TORCH).done $(CUDA_VENV)/pytest.done

# What the sanitizer builds share.
TORCH_DIR = $(shell $(BIN)/python -c 'import importlib.util as u; print(*u.find_spec("torch").submodule_search_locations)')
PYTHON_TAG = $(shell $(BIN)/python -c 'import sys; print(sys.implementation.cache_tag)')
PLAIN_UNITS = $(patsubst %.cpp,build/temp.*-$(PYTHON_TAG)/%.o,$(call sources,units))
CACHED_CXX := $(shell command -v ccache) $(CXX)
compile_with = mkdir -p $(@D) && \
  $(CACHED_CXX) -x c++ -std=c++20 -fPIC -fvisibility=hidden -MMD -MP -Icsrc $(1) -c $< -o $@
link_with = $(CXX) -shared $(1) -Wl,--no-undefined -L$(TORCH_DIR)/lib -lc10 -ltorch_cpu
WITH_ASAN = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)"

# With no nvcc and no GPU: the kernels run on CPU tensors, under sanitizers.
HOST := build/cuda-host
HOST_SANITIZERS := -fsanitize=address,alignment,bounds,shift,signed-integer-overflow \
  -fno-sanitize-recover=all
HOST_SOURCES := $(call sources,CUDA_ON_HOST) tests/support/cuda_host/runtime.cpp
HOST_OBJECTS := $(HOST_SOURCES:%=$(HOST)/objects/%.o)

test-cuda-host: build $(VENV)/pytest.done
	$(MAKE) --silent -j $(JOBS) $(HOST_OBJECTS)
	$(call copy_to,$(HOST))
	@$(call link_with,$(HOST_SANITIZERS) $(HOST_OBJECTS) $(PLAIN_UNITS)) -o $(HOST)/evox_ops/_C.so
	cd $(HOST) && ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:allocator_may_return_null=1 \
	$(WITH_ASAN) python -m pytest -n $(JOBS) --capture=sys \
	  -m 'kernels and not (cuda or inductor or slow or cpu_kernels)' $(ARGS)

$(HOST)/objects/%.o: % tools/cuda.mk $(VENV)/torch-$(TORCH).done
	$(call compile_with,-O1 -g1 -Wall -Werror $(HOST_SANITIZERS) -isystem $(TORCH_DIR)/include)

-include $(HOST_OBJECTS:.o=.d)
