#include "server/cli/neighbours.h"

#include <dirent.h>
#include <sys/stat.h>

#include "core/formats/formats.h"
#include "server/cli/paths.h"

typedef struct {
    const char *model, *data;
} Question;

static bool is_in_use(Ctx *cx, void *argument) {
    const Question *question = argument;
    struct stat status;
    Str contents;
    if (stat(question->model, &status) != 0 || !S_ISREG(status.st_mode) || !file_map(cx, question->model, &contents))
        return false;
    Names locations = model_data_files(cx, contents);
    EACH(location, locations)
        if (path_leads_through(cx, format(cx, "%s/%s", path_folder(cx, question->model), *location), question->data))
            return true;
    return false;
}

static void close_folder(void *folder) { closedir(folder); }

const char *other_user_of(Ctx *cx, const char *data, const char *model) {
    if (lstat(data, &(struct stat){0}) != 0) return NULL;
    const char *parent = path_folder(cx, data);
    DIR *folder = opendir(parent);
    if (!folder) {
        error_from_errno(&cx->error, "cannot see which models in %s need %s", parent, data);
        return NULL;
    }
    ctx_defer(cx, close_folder, folder);
    for (const struct dirent *entry; ok(cx) && (entry = readdir(folder));) {
        Question question = {format(cx, "%.*s%s", (int)(path_last_part(data) - data), data, entry->d_name), data};
        if (same_file(cx, question.model, data) || path_leads_through(cx, question.model, model)) continue;
        Ctx brief = {0};
        bool in_use = ctx_guard(&brief, is_in_use, &question);
        ctx_close(&brief);
        if (in_use) return question.model;
        if (brief.error.code == E_MEMORY) cx->error = brief.error;
    }
    return NULL;
}
