#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "server/cli/command.h"

/* The daemon is a program of its own, so that this one loads no network or database library and starts fast. */
static int serve(int argc, char **argv) {
    static const char daemon_name[] = "graphlathed";
    char path[PATH_MAX + sizeof daemon_name] = "";
    char *slash = readlink("/proc/self/exe", path, PATH_MAX) > 0 ? strrchr(path, '/') : NULL;
    argv[0] = path;
    if (slash) {
        memcpy(slash + 1, daemon_name, sizeof daemon_name);
        execv(path, argv);
    }
    if (errno == ENOENT) execvp(daemon_name, argv); /* a wheel's program may stand before a package's on the PATH */
    fprintf(stderr,
            "graphlathe: cannot start the service's program, %s: %s\n"
            "  It is not in the Python wheel. It comes with the Debian package (`make deb`), the container image\n"
            "  and `make install`.\n",
            daemon_name, strerror(errno));
    return EXIT_MACHINE;
}

const Command serve_command = {.name = "serve", .summary = "Start the HTTP service and its dashboard", .main = serve};
