# Line coverage of core and passes, over the unit tests and the Python tests.

COVERED := build/coverage
LEAST_COVERAGE := 90

# Counters are not atomic: a lost count does not turn a line that ran into one that did not.
ifeq ($(BUILD),$(COVERED))
CFLAGS := -O1 -g1
FLAVOUR := --coverage -fprofile-update=single
endif

.PHONY: coverage
coverage: all .venv/ready ## print the line coverage of core and passes; build/coverage/html has the lines
	@$(MAKE) BUILD=$(COVERED) all $(COVERED)/unit-tests $(COVERED)/operator-probe
	@find $(COVERED) -name '*.gcda' -delete
	$(COVERED)/unit-tests
	GRAPHLATHE_BINARY=$(abspath $(COVERED)/graphlathe) OPERATOR_PROBE=$(abspath $(COVERED)/operator-probe) \
	    .venv/bin/pytest --ignore tests/service $(PYTEST_FLAGS)
	@$(MAKE) coverage-report

.PHONY: coverage-report
coverage-report: .venv/ready
	@mkdir -p $(COVERED)/html
	.venv/bin/gcovr --root . --filter core/ --filter passes/ --gcov-ignore-parse-errors all \
	    --merge-mode-functions merge-use-line-min --sort uncovered-number --sort-reverse --txt $(COVERED)/lines.txt \
	    --json-summary $(COVERED)/summary.json --html-details $(COVERED)/html/index.html $(COVERED)/objects
	@tools/check-coverage $(COVERED)/summary.json $(LEAST_COVERAGE) core passes
