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
# Ubuntu 22.04's, Debian 13's, and the newest.
LIBCURLS := 7.81.0 8.14.1 8.23.0
.PHONY: test-tools
test-tools: ## fetch MinIO, kustomize, Compose and other libcurls (if micromamba is here), promtool and nginx into build/
	@[ -e $(TOOLS)/bin/minio ] || ! command -v micromamba > /dev/null || { rm -rf $(TOOLS) && \
	    micromamba create -y -q -p $(abspath $(TOOLS)) -c conda-forge minio-server kustomize docker-compose; }
	@for version in $(LIBCURLS); do folder=$(abspath build/libcurl)/$$version; \
	    [ -e $$folder/lib/libcurl.so.4 ] || ! command -v micromamba > /dev/null || { rm -rf $$folder && \
	    micromamba create -y -q -p $$folder -c conda-forge libcurl=$$version; } || exit; done
	-@[ -e $(TOOLS)/bin/promtool ] || { mkdir -p $(TOOLS)/bin && cd $(TOOLS) && \
	    { apt-get -qq download promtool || apt-get -qq download prometheus; } 2> /dev/null && \
	    dpkg-deb --fsys-tarfile prom*.deb | tar -x -C bin --strip-components 3 ./usr/bin/promtool && rm prom*.deb; }
	@[ -e $(TOOLS)/bin/nginx ] || { mkdir -p $(TOOLS)/bin && cd $(TOOLS) && apt-get -qq download nginx && \
	    dpkg-deb --fsys-tarfile nginx*.deb | tar -x -C bin --strip-components 3 ./usr/sbin/nginx && rm nginx*.deb; }

SERVICE_SCRIPT = PYTHONPATH=tests GRAPHLATHE_BINARY=$(BUILD)/graphlathe .venv/bin/python

.PHONY: fault-run bench-service
fault-run: all .venv/ready ## 1,000 jobs on three replicas, while processes are killed, stores frozen and blobs damaged
	$(SERVICE_SCRIPT) -m service.fault_run 1000

bench-service: all .venv/ready ## the daemon's rate, delay and memory; FLAGS='--upload 5' for a large upload
	$(SERVICE_SCRIPT) tests/bench/service_load.py $(FLAGS)
