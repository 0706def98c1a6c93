# The daemon's own targets.

DAEMON_OBJECTS += $(BUILD)/objects/generated/contract_files.o

$(BUILD)/generated/contract_files.c: api/openapi.yaml tools/embed
	@mkdir -p $(@D) && tools/embed contract_files $< > $@

.PHONY: run
run: all ## build, and leave the daemon running on 127.0.0.1:8080; FLAGS are for `graphlathe serve`
	$(BUILD)/graphlathe serve $(FLAGS)

$(BUILD)/unit-tests: $(BUILD)/objects/server/worker/confine.o

# Servers and checkers for tests/service that Debian lacks, or would start as a service. Tests use any on the PATH,
# and say which they skipped for want of one.
TOOLS := build/tools
.PHONY: test-tools
test-tools: ## fetch MinIO, nginx, kustomize and Compose (if micromamba is here) and promtool into build/tools
	@[ -e $(TOOLS)/bin/minio ] || ! command -v micromamba > /dev/null || { rm -rf $(TOOLS) && \
	    micromamba create -y -q -p $(abspath $(TOOLS)) -c conda-forge minio-server nginx kustomize docker-compose; }
	-@[ -e $(TOOLS)/bin/promtool ] || { mkdir -p $(TOOLS)/bin && cd $(TOOLS) && \
	    { apt-get -qq download promtool || apt-get -qq download prometheus; } 2> /dev/null && \
	    dpkg-deb --fsys-tarfile prom*.deb | tar -x -C bin --strip-components 3 ./usr/bin/promtool && rm prom*.deb; }

SERVICE_SCRIPT = PYTHONPATH=tests GRAPHLATHE_BINARY=$(BUILD)/graphlathe .venv/bin/python

.PHONY: fault-run bench-service
fault-run: all .venv/ready ## 1,000 jobs on three replicas, while replicas, workers and PostgreSQL are killed
	$(SERVICE_SCRIPT) -m service.fault_run 1000

bench-service: all .venv/ready ## the daemon's rate, delay and memory; FLAGS='--upload 5' for a large upload
	$(SERVICE_SCRIPT) tests/bench/service_load.py $(FLAGS)
