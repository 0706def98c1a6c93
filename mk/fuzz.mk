# Fuzzing needs clang, and a flavour of the build of its own. `make test` only replays what it found (tests/fuzz).

FUZZING := build/fuzzing
FUZZ_PACKAGES := clang libclang-rt-14-dev
FUZZ_OBJECTS := $(call objects,tests/fuzz/targets.c)
SECONDS ?= 600

# A few bytes may rightly ask for gigabytes. They meet the end of memory early, as under the daemon's limit.
FUZZ_ASAN := allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=32:malloc_context_size=8

# Clang gets gcc's word for ASan, on which the arena marks the gaps between its objects.
# The innermost kernels are checked but do not guide the search: counting in their loops takes most of the time.
ifeq ($(BUILD),$(FUZZING))
CHECKS := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
KERNEL_FLAGS :=
GUIDANCE := -fsanitize=fuzzer-no-link
COMPILE = clang $(LANGUAGE) -D__SANITIZE_ADDRESS__ -w -O1 -gline-tables-only $(CHECKS) $(GUIDANCE) -MMD -MP
$(call objects,core/ops/matrix.c core/ops/vec.c core/ops/strided.c core/ops/nn/stencil.c core/types/convert.c): GUIDANCE :=
LINK = clang $(CHECKS) -fsanitize=fuzzer-no-link

$(BUILD)/fuzzer: $(call objects,tests/fuzz/main.c tests/fuzz/mutate.c) $(FUZZ_OBJECTS) $(BUILD)/libgraphlathe.a
	@echo "link $@" && $(LINK) -fsanitize=fuzzer -o $@ $^ $(TOOL_LIBS)
endif

$(BUILD)/unit-tests: $(FUZZ_OBJECTS)

.PHONY: fuzz
fuzz: $(FUZZING)/corpus/$(TARGET) ## fuzz TARGET (tests/fuzz/README.md lists them) for SECONDS; installs clang
	@[ -n "$(TARGET)" ] || { echo "Name a target from tests/fuzz/README.md: make fuzz TARGET=onnx" >&2; exit 2; }
	@tools/packages install $(FUZZ_PACKAGES)
	@$(MAKE) BUILD=$(FUZZING) $(FUZZING)/fuzzer
	ASAN_OPTIONS=$(FUZZ_ASAN) FUZZ_TARGET=$(TARGET) $(FUZZING)/fuzzer -max_total_time=$(SECONDS) -timeout=20 \
	    -artifact_prefix=$(FUZZING)/$(TARGET)- $(FLAGS) $<

$(FUZZING)/corpus/: ;
$(FUZZING)/corpus/%: | all .venv/ready
	PYTHONPATH=tests .venv/bin/python -m fuzz.seeds $* $@
