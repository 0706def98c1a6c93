PREFIX ?= /usr/local
SHARE = $(DESTDIR)$(PREFIX)/share
UNITS = $(DESTDIR)$(PREFIX)/lib/systemd/system

.PHONY: install uninstall deb
install: all ## install under PREFIX (/usr/local), staged in DESTDIR if that is set
	install -Dm 755 -t "$(DESTDIR)$(PREFIX)/bin" $(BUILD)/graphlathe $(BUILD)/graphlathed
	install -Dm 644 -t "$(SHARE)/doc/graphlathe" README.md CHANGELOG.md
	install -Dm 644 -t "$(SHARE)/doc/graphlathe/docs" docs/*.md
	for part in guides images tables; do install -Dm 644 -t "$(SHARE)/doc/graphlathe/docs/$$part" docs/$$part/* || exit; done
	install -Dm 644 -t "$(SHARE)/doc/graphlathe/examples" examples/*.onnxtxt examples/*.rules examples/post_checkpoints.py
	install -Dm 644 -t "$(SHARE)/doc/graphlathe/api" api/openapi.yaml
	install -Dm 644 deploy/completion.bash "$(SHARE)/bash-completion/completions/graphlathe"
	tools/manpage $(BUILD)/graphlathe > $(BUILD)/graphlathe.1
	install -Dm 644 -t "$(SHARE)/man/man1" $(BUILD)/graphlathe.1
	sed 's|/usr/local/bin/|$(PREFIX)/bin/|' deploy/graphlathe.service > $(BUILD)/graphlathe.service
	install -Dm 644 -t "$(UNITS)" $(BUILD)/graphlathe.service

uninstall: ## remove what `make install` put there
	rm -rf "$(SHARE)/doc/graphlathe"
	rm -f "$(DESTDIR)$(PREFIX)/bin/graphlathe" "$(DESTDIR)$(PREFIX)/bin/graphlathed" "$(UNITS)/graphlathe.service" \
	      "$(SHARE)/bash-completion/completions/graphlathe" "$(SHARE)/man/man1/graphlathe.1"

DEB ?= $(BUILD)/graphlathe_$(VERSION)_$(shell dpkg --print-architecture).deb

deb: all ## make a Debian package, with the systemd unit
	@tools/packages check dpkg-dev
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR=$(BUILD)/deb PREFIX=/usr
	tools/deb $(BUILD)/deb $(VERSION) $(DEB)

TEST_PACKAGES += dpkg-dev
