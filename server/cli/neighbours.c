#include "server/cli/neighbours.h"

#include <dirent.h>
#include <sys/stat.h>

#include "core/formats/formats.h"
#include "server/cli/paths.h"

typedef struct {
    const char *model, *data;
} Dependency;

static bool dependency_holds(Ctx *cx, void *argument) {
    const Dependency *dependency = argument;
    struct stat status;
    Str contents;
    if (stat(dependency->model, &status) != 0 || !S_ISREG(status.st_mode) ||
        !file_map(cx, dependency->model, &contents))
        return false;
    Names locations = model_data_files(cx, contents);
    EACH(location, locations)
        if (path_leads_through(cx, format(cx, "%s/%s", path_folder(cx, dependency->model), *location),
                               dependency->data))
            return true;
    return false;
}

static void close_folder(void *folder) { closedir(folder); }

bool find_other_user(Ctx *cx, const char *data, const char *model, const char **user) {
    *user = NULL;
    if (lstat(data, &(struct stat){0}) != 0) return true;
    const char *parent = path_folder(cx, data);
    DIR *folder = opendir(parent);
    if (!folder) return error_from_errno(&cx->error, "cannot see which models in %s need %s", parent, data);
    ctx_defer(cx, close_folder, folder);
    for (const struct dirent *entry; ok(cx) && !*user && (entry = readdir(folder));) {
        Dependency dependency = {format(cx, "%.*s%s", (int)(path_last_part(data) - data), data, entry->d_name), data};
        if (same_file(cx, dependency.model, data) || path_leads_through(cx, dependency.model, model)) continue;
        Ctx scratch = {0};
        bool in_use = ctx_guard(&scratch, dependency_holds, &dependency);
        ctx_close(&scratch);
        if (in_use) *user = dependency.model;
        if (scratch.error.code == E_MEMORY) cx->error = scratch.error;
    }
    return ok(cx);
}
