# What the build and the tests need from Debian or Ubuntu, and how each program links.

BUILD_PACKAGES := gcc make pkg-config protobuf-c-compiler libprotobuf-c-dev libjansson-dev libdnnl-dev
BUILD_PACKAGES += libarchive-dev libxxhash-dev nettle-dev libseccomp-dev
BUILD_PACKAGES += libmicrohttpd-dev libuv1-dev libsqlite3-dev libgnutls28-dev

TEST_PACKAGES := check clang-format clang-tidy python3-venv curl git

TOOL_LIBS := -ljansson -lprotobuf-c -lnettle -lseccomp
TOOL_LIBS += -lm

DAEMON_LIBS := -lmicrohttpd -luv -ljansson -lsqlite3 -lgnutls -lnettle -lm

LIBRARY_CFLAGS :=

.PHONY: have-packages
have-packages:
	@tools/packages check $(BUILD_PACKAGES)
