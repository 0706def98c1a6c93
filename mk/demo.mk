# From a fresh machine to an optimised model, in one command.

MODEL ?= examples/encoder.onnxtxt

.PHONY: demo
demo: ## install what is missing, build, and optimise the example or MODEL=path through the daemon
	@tools/packages install $(BUILD_PACKAGES) curl
	@tools/node "$(NEWER_NODE)" && $(MAKE) dashboard-libraries || echo "The dashboard's libraries could not be installed; going on without it."
	@$(MAKE) all
	@tools/demo $(BUILD)/graphlathe "$(MODEL)" $(BUILD)/demo
