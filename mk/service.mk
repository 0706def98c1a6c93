# The daemon's own targets.

DAEMON_OBJECTS += $(BUILD)/objects/generated/contract_files.o

$(BUILD)/generated/contract_files.c: api/openapi.yaml tools/embed
	@mkdir -p $(@D) && tools/embed contract_files $< > $@

.PHONY: run
run: all ## build, and leave the daemon running on 127.0.0.1:8080; FLAGS are for `graphlathe serve`
	$(BUILD)/graphlathe serve $(FLAGS)
