# The CPU library under AddressSanitizer and UndefinedBehaviorSanitizer; see docs/testing.md. It is
# tested in a copy of the package, which leaves evox_ops/_C.so as it is. setup.py is not used, since
# it brings -O3 and -fwrapv, which hides signed overflow. The helpers that this file does not define
# are in cuda.mk.
.PHONY: sanitize sanitize-quick sanitized-library

SANITIZED := build/sanitize
# vptr would need the type information of torch's classes, which torch does not all export.
SANITIZERS := -fsanitize=address,undefined,float-cast-overflow -fno-sanitize=vptr \
  -fno-sanitize-recover=all
SANITIZED_OBJECTS := $(SANITIZED)/objects$(LEVEL)
SANITIZED_FLAGS := $(LEVEL) -g1 -D_GLIBCXX_ASSERTIONS $(SANITIZERS)

# The cap on each allocation stands in for that of tests/support/bad_input/caps.py.
ASAN_CAP := allocator_may_return_null=1:max_allocation_size_mb=256

sanitize: MARKERS := kernels and not (cuda or inductor or slow)
sanitize: LEVEL := -O1
sanitize: UNITS = $(patsubst %,$(SANITIZED)/objects$(LEVEL)/%.o,$(call sources,units))
# Only the kernels are compiled again, and in a third of the time that -O1 takes.
sanitize-quick: LEVEL := -O0
sanitize-quick: MARKERS := kernels and quick and not (cuda or inductor)
sanitize sanitize-quick: build $(VENV)/pytest.done
	$(call copy_to,$(SANITIZED))
	$(MAKE) --silent -j $(JOBS) sanitized-library UNITS='$(UNITS)' LEVEL=$(LEVEL) SET=$$(python -c \
	  'import evox_ops; print("k" + evox_ops.build_info()["instruction_set"].capitalize())')
	cd $(SANITIZED) && UBSAN_OPTIONS=print_stacktrace=1 \
	ASAN_OPTIONS=detect_leaks=0:malloc_context_size=2:$(ASAN_CAP) \
	$(WITH_ASAN) python -m pytest $(OF_KERNELS) -m '$(MARKERS)' $(ARGS)

# Only the instruction set in use, SET, is sanitized, and with AVX-512 the AVX2 loops that run beside
# it. The others are the objects of `make build`.
ifdef SET
SETS := kBaseline kAvx2 kAvx512
kAvx2_FLAGS := -march=x86-64-v3
kAvx512_FLAGS := -march=x86-64-v4
IN_USE := $(foreach set,$(SET) $(if $(filter kAvx512,$(SET)),kAvx2),$(call sources,objects $(set)))
SANITIZED_CPU := $(patsubst %,$(SANITIZED_OBJECTS)/%.o,$(call sources,CPU))
SANITIZED_SIMD := $(IN_USE:%=$(SANITIZED_OBJECTS)/%)
PLAIN_SIMD := $(filter-out $(IN_USE:%=build/kernels/%),$(wildcard $(addprefix build/kernels/, \
  $(sort $(foreach set,$(SETS),$(call sources,objects $(set)))))))

sanitized-library: $(UNITS) $(SANITIZED_SIMD) $(SANITIZED_CPU)
	$(call link_with,$(SANITIZERS) $(or $(UNITS),$(PLAIN_UNITS)) $(SANITIZED_CPU) \
	  $(SANITIZED_SIMD) $(PLAIN_SIMD)) -o $(SANITIZED)/evox_ops/_C.so

define sanitized_set_rule
$(SANITIZED_OBJECTS)/$(1)/%.o: csrc/cpu/%.cpp tools/sanitize.mk
	$$(call compile_with,$$(SANITIZED_FLAGS) $$($(1)_FLAGS) -DEVOX_ISA=$(1))
endef
$(foreach set,$(SETS),$(eval $(call sanitized_set_rule,$(set))))

$(SANITIZED_OBJECTS)/%.o: % tools/sanitize.mk $(VENV)/torch-$(TORCH).done
	$(call compile_with,$(SANITIZED_FLAGS) -DAT_PER_OPERATOR_HEADERS -isystem $(TORCH_DIR)/include)

-include $(patsubst %.o,%.d,$(UNITS) $(SANITIZED_SIMD) $(SANITIZED_CPU))
endif
