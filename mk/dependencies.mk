# What the build and the tests need from Debian or Ubuntu, and how each program links.

# Either flavour of libcurl will do, and installing one would remove the other.
CURL_PACKAGE := $(if $(shell pkg-config --exists libcurl 2>/dev/null && echo yes),,libcurl4-gnutls-dev)

TOOL_PACKAGES := gcc make pkg-config protobuf-c-compiler libprotobuf-c-dev libjansson-dev
TOOL_PACKAGES += libarchive-dev zlib1g-dev libdeflate-dev libxxhash-dev nettle-dev libseccomp-dev libpcre2-dev
DAEMON_PACKAGES := libmicrohttpd-dev libuv1-dev libsqlite3-dev libpq-dev libyaml-dev $(CURL_PACKAGE)
ARCHIVE_PACKAGES := libbz2-dev liblzma-dev libzstd-dev
BUILD_PACKAGES := $(TOOL_PACKAGES) $(DAEMON_PACKAGES) $(ARCHIVE_PACKAGES)

TEST_PACKAGES := check python3-venv curl git postgresql openssl jq sqlite3 zstd
TEST_PACKAGES += shellcheck systemd

TOOL_LIBS := -ljansson -lprotobuf-c -lz -ldeflate -lnettle -lseccomp -lpcre2-8 -lm
# For a program that cannot load libarchive when it runs.
ARCHIVE_LIBS := -larchive -lbz2 -llzma -lzstd -Wl,--wrap=nl_langinfo
DAEMON_LIBS := -lmicrohttpd -luv -ljansson -lyaml -lsqlite3 -lpq -lcurl -lnettle -lm

# tools/node fills it where the system's Node is too old.
NEWER_NODE := $(CURDIR)/build/node
ifneq ($(wildcard $(NEWER_NODE)/bin/node),)
export PATH := $(NEWER_NODE)/bin:$(PATH)
endif

LIBRARY_CFLAGS := $(shell pkg-config --cflags libpq 2>/dev/null)

NEEDED_PACKAGES := $(TOOL_PACKAGES) $(DAEMON_PACKAGES)

.PHONY: have-packages
have-packages:
	@tools/packages check $(NEEDED_PACKAGES)

.PHONY: build-packages
build-packages: ## install the packages that `make` needs
	@tools/packages install $(BUILD_PACKAGES)
