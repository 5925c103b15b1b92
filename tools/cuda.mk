# The two ways to test csrc/cuda; see docs/cuda.md. Each works in a copy of the sources under
# build/, which leaves the library that `make build` put in evox_ops/ as it is.
CUDA_TORCH ?= 2.14.1
CUDA_VENV ?= .venv-cuda
TORCH_CUDA_ARCH_LIST ?= 9.0

.PHONY: test-cuda test-cuda-host

# Copies these paths to the folder $(1). File times are kept, so builds there stay incremental.
copy_to = mkdir -p $(1) && (cd $(1) && rm -rf $(2)) && cp -pR $(2) $(1)
TESTED := evox_ops tests benchmarks examples pyproject.toml

# With nvcc, for a CUDA build of torch. Any warning, such as that of a register spill, is an error.
test-cuda:
	$(call copy_to,build/cuda,$(TESTED) csrc setup.py Makefile tools README.md LICENSE)
	rm -f build/cuda/evox_ops/_C.so
	EVOX_OPS_CUDA=1 TORCH_CUDA_ARCH_LIST='$(TORCH_CUDA_ARCH_LIST)' \
	NVCC_APPEND_FLAGS='-Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error' \
	$(MAKE) -C build/cuda test VENV=$(abspath $(CUDA_VENV)) TORCH=$(CUDA_TORCH) TEST_GROUP=pytest

# With no nvcc and no GPU: the kernels run on CPU tensors, under sanitizers.
HOST := build/cuda-host
HOST_SANITIZERS := -fsanitize=address,alignment,bounds,shift,signed-integer-overflow \
  -fno-sanitize-recover=all
HOST_SOURCES := $(filter-out %/radix_sort.cu,$(wildcard csrc/cuda/*.cu)) tests/support/cuda_host/runtime.cpp
HOST_OBJECTS := $(HOST_SOURCES:%=$(HOST)/objects/%.o)
HOST_OPS := $(filter-out %/backends.cpp %/cuda_runtime.cpp,$(wildcard csrc/ops/*.cpp))
HOST_TESTS := $(patsubst %,tests/test_%.py,cuda_plans elementwise memory pareto random reduce sort \
  values window window_derivatives)
# The first expects the CPU's error for bad tensor bounds. The others would take too long.
HOST_DESELECTED := tests/families/random/test_random.py::test_refusal tests/contracts/test_memory.py::test_more_than_2 \
  tests/families/pareto/test_pareto.py::test_large
TORCH_DIR = $(shell $(BIN)/python -c 'import importlib.util as u; print(*u.find_spec("torch").submodule_search_locations)')
PYTHON_TAG = $(shell $(BIN)/python -c 'import sys; print(sys.implementation.cache_tag)')

test-cuda-host: build $(VENV)/pytest.done
	$(MAKE) --silent -j $(JOBS) $(HOST_OBJECTS)
	$(call copy_to,$(HOST),$(TESTED))
	$(CXX) -shared $(HOST_SANITIZERS) -Wl,--no-undefined -o $(HOST)/evox_ops/_C.so \
	  $(HOST_OBJECTS) $(addprefix build/temp.*-$(PYTHON_TAG)/,$(HOST_OPS:.cpp=.o)) \
	  -L$(TORCH_DIR)/lib -lc10 -ltorch_cpu
	cd $(HOST) && ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:allocator_may_return_null=1 \
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
	python -m pytest -n $(JOBS) --capture=sys -m 'not (cuda or inductor or cpu_kernels)' \
	  $(HOST_DESELECTED:%=--deselect %) -o testpaths='$(HOST_TESTS)' $(ARGS)

$(HOST)/objects/%.o: % tools/cuda.mk $(VENV)/torch-$(TORCH).done
	mkdir -p $(@D)
	$(CXX) -x c++ -std=c++20 -O1 -g1 -fPIC -fvisibility=hidden -Wall -Werror $(HOST_SANITIZERS) \
	  -MMD -MP -Icsrc -isystem $(TORCH_DIR)/include -c $< -o $@

-include $(HOST_OBJECTS:.o=.d)
