# The operator tests look inside the library through a program of their own, always under the sanitizers.

PROBE_OBJECTS := $(call objects,$(call sources,tests/conformance/probe))

$(BUILD)/operator-probe: $(PROBE_OBJECTS) $(BUILD)/libgraphlathe.a
	@echo "link $@" && $(LINK) -o $@ $^ $(TOOL_LIBS)

.PHONY: operator-probe operator-docs
operator-probe:
	@$(MAKE) SANITIZE=1 build/sanitized/operator-probe

test-python: operator-probe

operator-docs: operator-probe ## rewrite the table in docs/tables/operators.md
	PYTHONPATH=tests $(VENV)/bin/python -m conformance.operator_table

.PHONY: runtime-gaps
runtime-gaps: ## rewrite the table of ONNX Runtime's missing kernels; PYTHONS lists an interpreter for each version
	PYTHONPATH=tests $(VENV)/bin/python -m conformance.runtime_gaps $(VENV)/bin/python $(PYTHONS)
