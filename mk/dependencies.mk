# What the build and the tests need from Debian or Ubuntu, and how each program links.

# Either flavour of libcurl will do, and installing one would remove the other.
CURL_PACKAGE := $(if $(shell pkg-config --exists libcurl 2>/dev/null && echo yes),,libcurl4-gnutls-dev)

BUILD_PACKAGES := gcc make pkg-config protobuf-c-compiler libprotobuf-c-dev libjansson-dev
BUILD_PACKAGES += libarchive-dev zlib1g-dev libxxhash-dev nettle-dev libseccomp-dev
BUILD_PACKAGES += libpcre2-dev
BUILD_PACKAGES += libmicrohttpd-dev libuv1-dev libsqlite3-dev libpq-dev libyaml-dev $(CURL_PACKAGE)

TEST_PACKAGES := check clang-format clang-tidy python3-venv curl git postgresql openssl jq sqlite3 zstd
TEST_PACKAGES += shellcheck systemd

TOOL_LIBS := -ljansson -lprotobuf-c -lz -lnettle -lseccomp
TOOL_LIBS += -lpcre2-8
TOOL_LIBS += -lm

DAEMON_LIBS := -lmicrohttpd -luv -ljansson -lyaml -lsqlite3 -lpq -lcurl -lnettle -lm

LIBRARY_CFLAGS := $(shell pkg-config --cflags libpq 2>/dev/null)

.PHONY: have-packages
have-packages:
	@tools/packages check $(BUILD_PACKAGES)

.PHONY: build-packages
build-packages: ## install the packages that `make` needs
	@tools/packages install $(BUILD_PACKAGES)
