# The program and the unit tests, cross-compiled for aarch64 and run under qemu-user.

AARCH64 := build/aarch64
AARCH64_LIBRARIES := $(AARCH64)/libraries
TEST_PACKAGES += gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user

ifeq ($(BUILD),$(AARCH64))
CC := aarch64-linux-gnu-gcc
AR := aarch64-linux-gnu-ar
# Only the kernels are compiled as for users, which halves the time.
CFLAGS := -Og -Werror -DXXH_NO_INLINE_HINTS=1
FLAVOUR := -isystem $(AARCH64_LIBRARIES)/usr/include -L$(AARCH64_LIBRARIES)/usr/lib/aarch64-linux-gnu
$(BUILD)/objects/core/ops/%.o: CFLAGS := -O2 -Werror
EMULATOR := qemu-aarch64 -L /usr/aarch64-linux-gnu
$(BUILD)/objects/core/formats/archive.o: COMPILE += -DLIBARCHIVE_IS_LINKED
TOOL_LIBS := $(ARCHIVE_LIBS) $(TOOL_LIBS)
endif

$(AARCH64_LIBRARIES)/ready: mk/dependencies.mk tools/foreign-libraries
	@rm -rf $(@D) && tools/foreign-libraries arm64 $(@D) \
	    $(filter %-dev,$(TOOL_PACKAGES)) $(ARCHIVE_PACKAGES) check libsubunit-dev && touch $@

.PHONY: test-aarch64 emulated-tests
test-aarch64: all $(AARCH64_LIBRARIES)/ready ## the unit tests and one job on aarch64, under qemu-user
	@$(MAKE) BUILD=$(AARCH64) emulated-tests
	build/graphlathe verify examples/encoder.onnxtxt $(AARCH64)/lean.onnx --quiet

# qemu-user has neither seccomp nor Landlock, and aborts on a thread that starts after a fork. `shortage` would make
# the linked libarchive's allocations fail too.
emulated-tests: $(BUILD)/graphlathe $(BUILD)/unit-tests
	CK_EXCLUDE_TAGS='confine parallel shortage' $(EMULATOR) $(BUILD)/unit-tests
	$(EMULATOR) $(BUILD)/graphlathe optimize examples/encoder.onnxtxt $(BUILD)/lean.onnx --require verified --quiet
