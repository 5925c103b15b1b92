# The ways to test csrc/cuda; see docs/cuda.md. Each tests a copy of the package under build/,
# which leaves the library that `make build` put in evox_ops/ as it is.
CUDA_TORCH ?= 2.14.1
CUDA_VENV ?= .venv-cuda
TORCH_CUDA_ARCH_LIST ?= 9.0
WARNINGS ?= -Werror=all-warnings -Xptxas=--warn-on-spills,--warning-as-error

.PHONY: test-cuda test-cuda-host test-cuda-races test-cuda-barriers cuda-report
.PHONY: cuda-venv cuda-library cuda-host-library cuda-races-library

# Copies all that the tests read to the folder $(1).
TESTED := evox_ops tests benchmarks examples csrc docs tools Makefile README.md LICENSE \
  CHANGELOG.md pyproject.toml setup.py
copy_to = mkdir -p $(1) && (cd $(1) && rm -rf $(TESTED)) && cp -pR $(TESTED) $(1)

# With nvcc, for a CUDA build of torch. Any warning, such as that of a register spill, is an error.
# The CPU kernels are the objects that `make build` made.
test-cuda cuda-library: export PATH := $(abspath $(CUDA_VENV))/bin:$(PATH)
test-cuda cuda-library: export EVOX_OPS_CUDA := 1
test-cuda: cuda-library
	cd build/cuda && PYTHONPATH=$$PWD python -m pytest -n $(JOBS) $(ARGS)

cuda-library: cuda-venv
	$(call copy_to,build/cuda)
	TORCH_CUDA_ARCH_LIST='$(TORCH_CUDA_ARCH_LIST)' EVOX_OPS_CXXFLAGS=-O0 \
	NVCC_APPEND_FLAGS='$(WARNINGS)' \
	python setup.py --quiet build_ext --build-temp build/cuda/objects --build-lib build/cuda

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
# The other folders import libraries that are slow under a sanitizer, or have races of their own.
OF_KERNELS = -n $(JOBS) --capture=sys --ignore=tests/integration --ignore=tests/packaging
WITH_ASAN = LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)"

# With no nvcc and no GPU, the kernels run on CPU tensors in a model of a GPU: build/cuda-host checks
# memory and arithmetic, and build/cuda-races the order of accesses.
HOST_MODEL := tests/support/cuda_host
HOST_SOURCES := $(call sources,CUDA_ON_HOST) $(HOST_MODEL)/runtime.cpp $(HOST_MODEL)/faults.cpp
HOST_TESTS := kernels and not (cuda or inductor or slow or cpu_kernels)
# Threads have no arrays that `bounds` does not check.
host_SANITIZERS := -fsanitize=address,alignment,bounds,shift,signed-integer-overflow \
  -fno-sanitize-recover=all --param asan-stack=0 -fno-sanitize-address-use-after-scope
races_SANITIZERS := -fsanitize=thread
ON_HOST = cd build/cuda-host && $(WITH_ASAN) \
  ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:allocator_may_return_null=1
# Torch's own threads would look like races, since the sanitizer cannot see into their locks.
ON_RACES = cd build/cuda-races && LD_PRELOAD="$$($(CXX) -print-file-name=libtsan.so)" \
  TSAN_OPTIONS=halt_on_error=1 OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

test-cuda-host: cuda-host-library
	$(ON_HOST) python -m pytest $(OF_KERNELS) -m '$(HOST_TESTS)' $(ARGS)

test-cuda-races: cuda-races-library
	$(ON_RACES) python -m pytest $(OF_KERNELS) -m 'cuda_plans and $(HOST_TESTS)' $(ARGS)

test-cuda-barriers: cuda-races-library
	$(ON_RACES) python -m tests.support.cuda_host.barriers

cuda-report: cuda-host-library cuda-library
	$(ON_HOST) python -m tests.support.cuda_host.report $(abspath build/cuda/objects/csrc/cuda) \
	  $(abspath $(CUDA_VENV))/lib/*/site-packages/triton/backends/nvidia/bin $(ARGS)

define host_library_rules
$(1)_OBJECTS := $(HOST_SOURCES:%=build/cuda-$(1)/objects/%.o) build/cuda-host/objects/fibers.o

cuda-$(1)-library: build $(VENV)/pytest.done
	$$(MAKE) --silent -j $(JOBS) $$($(1)_OBJECTS)
	$$(call copy_to,build/cuda-$(1))
	@$$(call link_with,$$($(1)_SANITIZERS) $$($(1)_OBJECTS) $$(PLAIN_UNITS)) \
	  -o build/cuda-$(1)/evox_ops/_C.so

build/cuda-$(1)/objects/%.o: % tools/cuda.mk $(VENV)/torch-$(TORCH).done
	$$(call compile_with,-O1 -g1 -Wall -Werror -DEVOX_INLINE=inline $$($(1)_SANITIZERS) \
	  -isystem $$(TORCH_DIR)/include)

-include $$($(1)_OBJECTS:.o=.d)
endef
$(foreach name,host races,$(eval $(call host_library_rules,$(name))))

build/cuda-host/objects/fibers.o: $(HOST_MODEL)/fibers.cpp tools/cuda.mk
	$(call compile_with,-O2 -g1 -Wall -Werror)
