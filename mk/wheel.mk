# The wheel's program is the usual objects, linked statically. It so brings its own glibc, whose vector erff and tanhf
# are newer than manylinux_2_28, and it starts with no library to load.

WHEEL_FILES := $(BUILD)/wheel
LINKED_ARCHIVE := $(BUILD)/objects/core/formats/archive-linked.o

$(LINKED_ARCHIVE): core/formats/archive.c | have-packages $(PROTO_SOURCES) $(OPCODES_HEADER)
	@mkdir -p $(@D) && $(COMPILE) -DLIBARCHIVE_IS_LINKED -c -o $@ $<

$(WHEEL_FILES)/graphlathe: $(TOOL_OBJECTS) $(LINKED_ARCHIVE) $(BUILD)/libgraphlathe.a
	@mkdir -p $(@D) && echo "link $@" && $(LINK) -static-pie -s -Wl,--trace -o $@ $^ $(ARCHIVE_LIBS) $(TOOL_LIBS) > $@.inputs

# xxHash is compiled in from its header.
$(WHEEL_FILES)/licenses/NOTICE: $(WHEEL_FILES)/graphlathe tools/licenses
	@rm -rf $(@D) && tools/licenses $(@D) /usr/include/xxhash.h $$(grep '^/.*\.a$$' $<.inputs)

# api/python/hatch_build.py makes these two.
.PHONY: wheel have-wheel-packages wheel-files
have-wheel-packages wheel-files: NEEDED_PACKAGES := $(TOOL_PACKAGES) $(ARCHIVE_PACKAGES)
have-wheel-packages: have-packages
wheel-files: $(WHEEL_FILES)/licenses/NOTICE

wheel: ## make build/graphlathe-*.whl, which holds the program and the Python package; installs what that needs
	@tools/packages install $(TOOL_PACKAGES) $(ARCHIVE_PACKAGES) python3-venv ca-certificates
	@$(MAKE) wheel-files $(WHEEL_FILES)/venv/ready
	@rm -f $(BUILD)/graphlathe-*.whl
	+BUILD=$(BUILD) $(WHEEL_FILES)/venv/bin/pip wheel --quiet --disable-pip-version-check --no-deps -w $(BUILD) ./api/python
	@ls $(BUILD)/graphlathe-*manylinux*.whl

$(WHEEL_FILES)/venv/ready:
	python3 -m venv $(@D) && touch $@
