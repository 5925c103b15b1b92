# The CPU library under AddressSanitizer and UndefinedBehaviorSanitizer; see docs/testing.md. It is
# built and tested in a copy of the package, which leaves evox_ops/_C.so as it is. setup.py is not
# used, since it brings -O3 and Python's -fwrapv, which hides signed overflow. The helpers that
# this file does not define are in cuda.mk.
.PHONY: sanitize

SANITIZED := build/sanitize
# vptr would need the type information of torch's classes, which torch does not all export.
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr \
  -fno-sanitize-recover=all
SANITIZED_FLAGS := -O1 -g1 -D_GLIBCXX_ASSERTIONS $(SANITIZERS)

SANITIZED_SETS := kBaseline $(if $(filter x86_64,$(shell uname -m)),kAvx2 kAvx512)
# A set that this processor lacks has only to link.
if_processor_has = $(if $(shell grep -lsw $(1) /proc/cpuinfo),$(SANITIZED_FLAGS),-O0)
kBaseline_FLAGS = $(SANITIZED_FLAGS)
kAvx2_FLAGS = -march=x86-64-v3 $(call if_processor_has,avx2)
kAvx512_FLAGS = -march=x86-64-v4 $(call if_processor_has,avx512vl)

SANITIZED_SOURCES := $(filter-out %/cuda_runtime.cpp,$(wildcard csrc/ops/*.cpp csrc/cpu/*.cpp))
# The wider sets are linked last, as in setup.py.
SANITIZED_OBJECTS := $(SANITIZED_SOURCES:%=$(SANITIZED)/objects/%.o) \
  $(foreach set,$(SANITIZED_SETS), \
    $(patsubst csrc/cpu/simd/%,$(SANITIZED)/objects/$(set)/%.o,$(wildcard csrc/cpu/simd/*.cpp)))

SANITIZED_TESTS := $(patsubst %,tests/test_%.py,bad_input elementwise expanded pareto properties \
  random reduce sort values window window_derivatives)
# The cap on each allocation stands in for that of tests/support/bad_input/caps.py.
ASAN_CAP := allocator_may_return_null=1:max_allocation_size_mb=256
SANITIZED_PYTEST = cd $(SANITIZED) && UBSAN_OPTIONS=print_stacktrace=1 \
  ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:$(ASAN_CAP) \
  LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
  python -m pytest -n $(JOBS) --capture=sys -m 'not (cuda or inductor or slow)'

sanitize: build $(VENV)/pytest.done
	$(MAKE) --silent -j $(JOBS) $(SANITIZED)/objects/_C.so
	$(call copy_to,$(SANITIZED),$(TESTED))
	cp $(SANITIZED)/objects/_C.so $(SANITIZED)/evox_ops
	$(SANITIZED_PYTEST) -o testpaths='$(SANITIZED_TESTS)' $(ARGS)

$(SANITIZED)/objects/_C.so: $(SANITIZED_OBJECTS)
	$(CXX) -shared $(SANITIZERS) -Wl,--no-undefined -o $@ $^ \
	  -L$(TORCH_DIR)/lib -lc10 -ltorch_cpu

compile_sanitized = mkdir -p $(@D) && \
  $(CXX) -std=c++20 -fPIC -fvisibility=hidden -MMD -MP -Icsrc $(1) -c $< -o $@

$(SANITIZED)/objects/csrc/%.o: csrc/% tools/sanitize.mk $(VENV)/torch-$(TORCH).done
	$(call compile_sanitized,$(SANITIZED_FLAGS) -isystem $(TORCH_DIR)/include)

define sanitized_set_rule
$(SANITIZED)/objects/$(1)/%.o: csrc/cpu/simd/% tools/sanitize.mk
	$$(call compile_sanitized,$$($(1)_FLAGS) -DEVOX_ISA=$(1))
endef
$(foreach set,$(SANITIZED_SETS),$(eval $(call sanitized_set_rule,$(set))))

-include $(SANITIZED_OBJECTS:.o=.d)
