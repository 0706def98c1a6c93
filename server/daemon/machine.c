#include "server/daemon/machine.h"

#include <math.h>
#include <sched.h>
#include <stdlib.h>
#include <uv.h>

#include "server/base/disk.h"

/* Empty for a file that cannot be read. */
static char *text_of(Ctx *cx, const char *path) {
    Str contents;
    if (file_read(cx, path, SMALL_FILE_BYTES, &contents)) return str_copy(cx, contents);
    error_clear(&cx->error);
    return NEW(cx, char, 1);
}

static Names split(Ctx *cx, char *text, const char *separator) {
    Names fields = {0};
    while (text) PUSH(cx, fields, strsep(&text, separator));
    return fields;
}

static bool lists(Ctx *cx, const char *list, const char *name) {
    return names_have(split(cx, str_copy(cx, str_of(list)), ","), name);
}

/* From lines of NUMBER:CONTROLLERS:PATH. Version 2 lists no controllers, so for it `controller` is "". */
static const char *own_cgroup(Ctx *cx, const char *controller) {
    Names lines = split(cx, text_of(cx, "/proc/self/cgroup"), "\n");
    EACH(line, lines) {
        char *path = (char *)*line;
        strsep(&path, ":");
        const char *controllers = strsep(&path, ":");
        if (path && lists(cx, controllers, controller)) return path;
    }
    return NULL;
}

/* The folders of our cgroup and of those above it, as far as they are mounted. A line of mountinfo is
 * ID PARENT DEVICE ROOT MOUNT_POINT ... - TYPE SOURCE OPTIONS, and in a container ROOT is often its own cgroup. */
static Names cgroup_folders(Ctx *cx, const char *controller) {
    enum { ROOT = 3, MOUNT_POINT = 4, FEWEST_FIELDS = 10 };
    Names lines = split(cx, text_of(cx, "/proc/self/mountinfo"), "\n"), folders = {0};
    EACH(line, lines) {
        Names fields = split(cx, (char *)*line, " ");
        if (fields.count < FEWEST_FIELDS) continue;
        const char *type = fields.at[fields.count - 3], *options = fields.at[fields.count - 1];
        bool is_ours = same(type, "cgroup2") || (same(type, "cgroup") && lists(cx, options, controller));
        const char *own = is_ours ? own_cgroup(cx, same(type, "cgroup2") ? "" : controller) : NULL;
        if (!own) continue;
        const char *root = same(fields.at[ROOT], "/") ? "" : fields.at[ROOT];
        char *below = str_copy(cx, str_of(starts_with(own, root) && !strstr(own, "/..") ? own + strlen(root) : ""));
        for (char *end = below + strlen(below); end; end = strrchr(below, '/')) {
            *end = '\0';
            PUSH(cx, folders, format(cx, "%s%s", fields.at[MOUNT_POINT], below));
        }
    }
    return folders;
}

/* No limit is written "max" or -1. `*rest` is what follows the number. */
static double limit_in(Ctx *cx, const char *folder, const char *name, char **rest) {
    double limit = strtod(text_of(cx, format(cx, "%s/%s", folder, name)), rest);
    return limit > 0 ? limit : INFINITY;
}

int machine_cores(Ctx *cx) {
    cpu_set_t allowed;
    double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
    Names folders = cgroup_folders(cx, "cpu");
    EACH(folder, folders) {
        char *period;
        double quota = limit_in(cx, *folder, "cpu.max", &period);
        if (isfinite(quota)) cores = fmin(cores, ceil(quota / strtod(period, NULL)));
        quota = limit_in(cx, *folder, "cpu.cfs_quota_us", NULL);
        if (isfinite(quota)) cores = fmin(cores, ceil(quota / limit_in(cx, *folder, "cpu.cfs_period_us", NULL)));
    }
    return (int)fmax(cores, 1);
}

int64_t machine_memory(Ctx *cx) {
    double bytes = (double)uv_get_total_memory();
    Names folders = cgroup_folders(cx, "memory");
    EACH(folder, folders)
        bytes = fmin(bytes, fmin(limit_in(cx, *folder, "memory.max", NULL),
                                 limit_in(cx, *folder, "memory.limit_in_bytes", NULL)));
    return (int64_t)bytes;
}
