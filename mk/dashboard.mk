# The dashboard is bundled from server/dashboard and compiled into the daemon. Its libraries come from npm, and plain
# `make` installs nothing: until `make dashboard` has run, the daemon is built without it, and says so at /.

DASHBOARD := server/dashboard
NODE_TOOLS := $(DASHBOARD)/node_modules/.bin
# Other sources of Node bring their own npm, and conflict with Debian's.
NODE_PACKAGES := $(if $(shell command -v npm),,nodejs npm)
TEST_PACKAGES += $(NODE_PACKAGES) $(if $(CHROMIUM)$(shell command -v chromium),,chromium)
# Firefox takes a folder only from a real drag, which needs a screen, a mouse and a window to drag from.
TEST_PACKAGES += $(if $(FIREFOX)$(shell command -v firefox-esr),,firefox-esr) xvfb xdotool python3-gi gir1.2-gtk-3.0

BUNDLES := $(addprefix build/dashboard/,main.js main.css worker.js)
HAS_LIBRARIES := $(wildcard $(DASHBOARD)/node_modules/.for-building)
DASHBOARD_FILES := $(if $(HAS_LIBRARIES),$(BUNDLES) $(wildcard $(DASHBOARD)/static/*) examples/encoder.onnxtxt)

DAEMON_OBJECTS += $(BUILD)/objects/generated/dashboard_files.o

$(BUILD)/generated/dashboard_files.c: $(DASHBOARD_FILES) $(HAS_LIBRARIES) tools/embed
	$(if $(DASHBOARD_FILES),,@echo 'The daemon will have no dashboard: run `make dashboard`, which installs its libraries from npm.')
	@mkdir -p $(@D) && tools/embed dashboard_files $(DASHBOARD_FILES) > $@

$(BUNDLES) &: $(shell find $(DASHBOARD)/src -type f) $(DASHBOARD)/package-lock.json
	@echo "bundle $(DASHBOARD)" && $(NODE_TOOLS)/esbuild $(DASHBOARD)/src/main.tsx $(DASHBOARD)/src/worker.ts \
	    --bundle --minify --target=es2022 --log-level=warning --outdir=build/dashboard

# `npm ci` starts from nothing, so each of these also takes away the other's mark.
$(DASHBOARD)/node_modules/.for-building: $(DASHBOARD)/package-lock.json
	@tools/packages install ca-certificates $(NODE_PACKAGES)
	cd $(DASHBOARD) && npm ci --omit=dev
	@touch $@

$(DASHBOARD)/node_modules/.for-testing: $(DASHBOARD)/package-lock.json
	cd $(DASHBOARD) && npm ci
	@touch $(@D)/.for-building $@

.PHONY: dashboard dashboard-libraries lint-dashboard test-dashboard format-dashboard
dashboard-libraries: $(DASHBOARD)/node_modules/.for-building

dashboard: dashboard-libraries ## install Node and the dashboard's libraries, and build with the dashboard
	@$(MAKE) all

lint: lint-dashboard
lint-dashboard: $(DASHBOARD)/node_modules/.for-testing
	cd $(DASHBOARD) && node_modules/.bin/tsc && node_modules/.bin/eslint --max-warnings 0 .
	cd $(DASHBOARD) && node_modules/.bin/prettier --log-level warn --check .

format: format-dashboard
format-dashboard: $(DASHBOARD)/node_modules/.for-testing
	cd $(DASHBOARD) && node_modules/.bin/prettier --log-level warn --write .

# A published model with nested branches, from its makers' package.
SILERO := build/models/silero_vad/data/silero_vad.onnx
$(SILERO): | .venv/ready
	.venv/bin/pip install --quiet --disable-pip-version-check --no-deps --upgrade --target build/models silero-vad==6.2.3

test-dashboard: $(DASHBOARD)/node_modules/.for-testing $(SILERO) test-tools ## drive the dashboard in Chromium and Firefox, against the real daemon
	@$(MAKE) all
	GRAPHLATHE_BINARY=$(abspath $(BUILD)/graphlathe) node --test --test-reporter=spec --test-concurrency=1 $(DASHBOARD)/tests/*.test.js
