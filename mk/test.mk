# `make test` is the whole of CI. Each part also runs alone.

VENV := .venv
UNIT_OBJECTS := $(call objects,$(call sources,tests/unit))
SANITIZED := build/sanitized
THREAD_SANITIZED := build/thread-sanitized

export ORT_DISABLE_TELEMETRY := 1

.PHONY: test test-setup test-unit test-python test-service lint format
test-setup: ## install what the linters and the tests need, and build
	@tools/packages install $(BUILD_PACKAGES) $(TEST_PACKAGES)
	@tools/node "$(NEWER_NODE)"
	@$(MAKE) test-tools $(DASHBOARD)/node_modules/.for-testing
	@$(MAKE) all $(VENV)/ready

test: test-setup ## install what is missing, then run the linters and every test
	@$(MAKE) lint
	@$(MAKE) SANITIZE=1 all $(SANITIZED)/operator-probe test-unit
	@$(MAKE) -j3 --output-sync test-service test-sanitized test-oracles
	@$(MAKE) test-aarch64
	@$(MAKE) test-dashboard

test-unit: $(BUILD)/unit-tests ## Check suites and the text cases; CK_RUN_SUITE=NAME picks one
	$(BUILD)/unit-tests

# tests/unit/shortage_test.c makes these fail.
$(BUILD)/unit-tests: private LINK += $(addprefix -Xlinker --wrap=,malloc realloc arena_alloc mmap write mkdtemp)
$(BUILD)/unit-tests: $(UNIT_OBJECTS) $(BUILD)/libgraphlathe.a
	@echo "link $@" && $(LINK) -o $@ $^ $(TOOL_LIBS) $(shell pkg-config --libs check 2>/dev/null)

test-python: all $(VENV)/ready ## end-to-end and conformance tests against the real programs
	$(VENV)/bin/pytest --ignore tests/service $(PYTEST_FLAGS)

# It goes before the environment's own version on Python's path.
NEWEST_RUNTIME := build/onnxruntime-1.32.0
ORACLE_TESTS = $(shell grep -rlE 'oracle|onnxruntime|runtime_gaps' tests --include 'test_*.py' --exclude-dir service | sort)

.PHONY: test-oracles test-newest-runtime
test-oracles:
	@$(MAKE) test-python
	@$(MAKE) test-newest-runtime

test-newest-runtime: all $(BUILD)/operator-probe $(NEWEST_RUNTIME)/ready ## the tests that ask ONNX Runtime again, with its newest version
	@PYTHONPATH=$(abspath $(NEWEST_RUNTIME)) OPERATOR_PROBE=$(abspath $(BUILD)/operator-probe) \
	    $(VENV)/bin/pytest $(ORACLE_TESTS) $(PYTEST_FLAGS)

build/onnxruntime-%/ready: | $(VENV)/ready
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target $(@D) onnxruntime==$*
	@touch $@

test-service: all $(VENV)/ready ## the daemon, on real stores
	$(VENV)/bin/pytest tests/service $(PYTEST_FLAGS)

.PHONY: test-sanitized test-sanitized-cli test-sanitized-daemon test-races
# One after another, beside `test-python` and `test-service`. The daemon's tests mostly wait, so two cores serve all three.
test-sanitized:
	@$(MAKE) test-sanitized-cli
	@$(MAKE) test-sanitized-daemon
	@$(MAKE) test-races

test-sanitized-cli: $(VENV)/ready ## the command line's tests again, under ASan and UBSan
	@$(MAKE) SANITIZE=1 all
	GRAPHLATHE_BINARY=$(SANITIZED)/graphlathe $(VENV)/bin/pytest tests/e2e/test_cli*.py tests/e2e/test_options.py

test-sanitized-daemon: $(VENV)/ready ## the daemon's tests again, under ASan and UBSan
	@$(MAKE) SANITIZE=1 all
	GRAPHLATHE_BINARY=$(SANITIZED)/graphlathe $(VENV)/bin/pytest tests/service

ifeq ($(SANITIZE),thread)
DAEMON_OBJECTS += $(call objects,tests/support/clocklock.c)
endif

# The plain `graphlathe` starts the daemon that it finds beside it, and is that daemon's worker.
test-races: all $(VENV)/ready ## the daemon's tests of jobs and of many clients at once, under TSan
	@$(MAKE) SANITIZE=thread $(THREAD_SANITIZED)/graphlathed
	cp $(BUILD)/graphlathe $(THREAD_SANITIZED)
	GRAPHLATHE_BINARY=$(THREAD_SANITIZED)/graphlathe $(VENV)/bin/pytest tests/service/test_jobs.py tests/service/test_crowds.py

$(VENV)/ready: tests/requirements.txt
	@tools/venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

C_FILES = $(sort $(shell find api core passes server tests tools -name '*.[ch]' -not -path '*/node_modules/*'))
SHELL_FILES = $(shell grep -rlE '^\#!.*\b(ba)?sh$$' .ci deploy tools) deploy/completion.bash
TIDY_STAMPS = $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))

lint: $(TIDY_STAMPS) $(VENV)/ready ## formatters and linters; warnings are errors
	@$(VENV)/bin/clang-format --dry-run -Werror $(C_FILES)
	@tools/check-layers
	shellcheck $(SHELL_FILES)
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy --strict api/python tools/python

# The package's own launcher is slow, and needs a module that Python 3.12 dropped.
TIDY := $(VENV)/lib/python3*/site-packages/clang_tidy/data/bin/clang-tidy

# The analyzer's budget of steps for one function. Its own default of 225000 takes ten times as long.
ANALYZER_STEPS ?= 10000
TIDY_FLAGS = $(LANGUAGE) $(WARNINGS) -Wcomma -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_STEPS)

# Where numbers come from an upload, none may lose bits unseen.
PARSERS := core/formats/% api/options/% server/http/% passes/engine/scan.c passes/engine/parse.c
$(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter $(PARSERS),$(filter %.c,$(C_FILES)))): private MORE_CHECKS := \
    --checks=bugprone-narrowing-conversions,bugprone-implicit-widening-of-multiplication-result

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(BUILD)/objects/%.o | $(VENV)/ready
	@mkdir -p $(@D) && echo "tidy $<" && { $(TIDY) --quiet $(MORE_CHECKS) $< -- $(TIDY_FLAGS) > $@ 2>&1 || ! cat $@; }

format: $(VENV)/ready ## rewrite the sources in the project's format
	@$(VENV)/bin/clang-format -i $(C_FILES)
	$(VENV)/bin/ruff format .

.PHONY: test-generated
test-generated: all $(VENV)/ready ## 20,000 generated graphs through the pipeline, against ONNX Runtime
	cd tests && ../$(VENV)/bin/python -m generated.trial 0 20000
