# `make` builds build/graphlathe and build/graphlathed. `make help` lists the other targets.
VERSION := 0.1.0
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
MAKEFLAGS += --no-print-directory --no-builtin-rules $(if $(filter 0,$(MAKELEVEL)),-j$(shell nproc))

ifeq ($(SANITIZE),thread)
BUILD ?= build/thread-sanitized
CFLAGS ?= -O1 -g1
FLAVOUR := -fsanitize=thread
else ifdef SANITIZE
BUILD ?= build/sanitized
CFLAGS ?= -O1 -g1
FLAVOUR := -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer -Werror
else
BUILD ?= build
CFLAGS ?= -O2 -g1
endif

include mk/dependencies.mk

WARNINGS := -Wall -Wextra -Wshadow -Wvla -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
            -Wno-unused-parameter -Wno-missing-field-initializers
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DGRAPHLATHE_VERSION='"$(VERSION)"' -I. -I$(BUILD)/generated $(LIBRARY_CFLAGS)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fopenmp-simd -pthread -fno-math-errno -ffp-contract=off $(CFLAGS) $(FLAVOUR) -MMD -MP
LINK = $(CC) -pthread $(FLAVOUR) $(LDFLAGS) -Wl,--as-needed

sources = $(sort $(shell find $(wildcard $(1)) /dev/null -name '*.c' -not -path '*/node_modules/*'))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$(patsubst $(BUILD)/%,%,$(1)))

PROTOS := $(sort $(shell find core -name '*.proto'))
PROTO_SOURCES := $(PROTOS:%.proto=$(BUILD)/generated/%.pb-c.c)
OPCODES_HEADER := $(BUILD)/generated/opcodes.h
OPERATOR_FILES := $(shell grep -rl '^const OpDef .*_ops\[\]' core/ops)
PRELUDE := passes/rules/prelude.rules
RULES := $(PRELUDE) $(filter-out $(PRELUDE),$(sort $(wildcard passes/*/*.rules)))

ENGINE_OBJECTS := $(call objects,$(call sources,core passes) $(PROTO_SOURCES))
LIBRARY_OBJECTS := $(ENGINE_OBJECTS) $(call objects,$(call sources,api) generated/builtin_rule_files.c)
COMMON_OBJECTS := $(call objects,$(call sources,core/base api/json api/options))
TOOL_OBJECTS := $(call objects,$(call sources,server/cli server/worker))
DAEMON_OBJECTS := $(call objects,$(call sources,server/daemon server/http server/jobs server/store server/base))

include $(filter-out mk/dependencies.mk,$(sort $(wildcard mk/*.mk)))

.PHONY: all clean help
all: $(BUILD)/graphlathe $(BUILD)/graphlathed ## build both programs; installs nothing

$(BUILD)/graphlathe: $(TOOL_OBJECTS) $(BUILD)/libgraphlathe.a
	@echo "link $@" && $(LINK) -o $@ $^ $(TOOL_LIBS)

$(BUILD)/graphlathed: $(DAEMON_OBJECTS) $(BUILD)/libcommon.a
	@echo "link $@" && $(LINK) -o $@ $^ $(DAEMON_LIBS)

$(BUILD)/sketch-rules: $(call objects,tools/sketch_rules.c) $(BUILD)/libengine.a
	@echo "link $@" && $(LINK) -o $@ $^ $(TOOL_LIBS)

$(BUILD)/libengine.a: $(ENGINE_OBJECTS)
$(BUILD)/libgraphlathe.a: $(LIBRARY_OBJECTS)
$(BUILD)/libcommon.a: $(COMMON_OBJECTS)
$(BUILD)/libengine.a $(BUILD)/libgraphlathe.a $(BUILD)/libcommon.a:
	@rm -f $@ && $(AR) qcsT $@ $^

$(BUILD)/objects/%.o: %.c | have-packages $(PROTO_SOURCES) $(OPCODES_HEADER)
	@mkdir -p $(@D) && echo "compile $<" && $(COMPILE) -c -o $@ $<

$(BUILD)/objects/generated/%.o: $(BUILD)/generated/%.c | have-packages $(PROTO_SOURCES) $(OPCODES_HEADER)
	@mkdir -p $(@D) && $(COMPILE) -w -c -o $@ $<

$(BUILD)/generated/%.pb-c.c: %.proto | have-packages
	@mkdir -p $(BUILD)/generated && protoc-c --c_out=$(BUILD)/generated $<

# The header keeps its date unless the list changes, so that editing a kernel does not rebuild everything.
$(OPCODES_HEADER): $(BUILD)/unlisted/opcodes.new
	@mkdir -p $(@D) && { cmp -s $< $@ || cp $< $@; }

$(BUILD)/unlisted/opcodes.new: $(OPERATOR_FILES) tools/opcodes | have-packages
	@mkdir -p $(@D) && : > $(@D)/opcodes.h && $(CC) -I$(@D) $(LANGUAGE) -E -P $(OPERATOR_FILES) > $(@D)/operators.i
	@tools/opcodes < $(@D)/operators.i > $@

$(BUILD)/generated/builtin_rule_files.c: $(RULES) passes/rules passes/targets $(BUILD)/sketch-rules
	@mkdir -p $(@D) && $(EMULATOR) $(BUILD)/sketch-rules $(RULES) > $@

clean: ## remove everything that was built
	rm -rf build

help: ## list the targets
	@grep -hE '^[a-z-]+:.* ## ' $(MAKEFILE_LIST) | sed -E 's/:.* ## /\t/' | sort | expand -t 20

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
