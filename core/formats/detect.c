/* Finds the model in a file, a folder or an archive, and tells its format from its content. */
#include <sys/stat.h>

#include "core/base/file.h"
#include "core/formats/import/import.h"

#define FORMAT(name) extern const Format name;
#include "core/formats/formats.def"
#undef FORMAT

const Format *const formats[] = {
#define FORMAT(name) &name,
#include "core/formats/formats.def"
#undef FORMAT
    NULL,
};

enum { UNRECOGNISED = COUNT_OF(formats) - 1, MOST_NAMES_SHOWN = 8 };

static int format_index(Str contents) {
    int index = 0;
    while (index < UNRECOGNISED && !formats[index]->recognises(contents)) index++;
    return index;
}

static const char *some_names(Ctx *cx, Names names) {
    if (names.count <= MOST_NAMES_SHOWN) return names_join(cx, names, ", ");
    return format(cx, "%s and %d more", names_join(cx, (Names){names.at, MOST_NAMES_SHOWN}, ", "),
                  names.count - MOST_NAMES_SHOWN);
}

static const char *formats_read(Ctx *cx) {
    Names names = {0};
    for (int i = 0; i < UNRECOGNISED; i++)
        if (!names_have(names, formats[i]->name)) PUSH(cx, names, formats[i]->name);
    return names_join(cx, names, ", ");
}

static Model *read_as(Ctx *cx, Bundle *bundle, const Format *kind, const MappedFile *file) {
    bundle->main = file->name;
    bundle->result->format = kind->name;
    bundle->result->imported = kind->framework != NULL;
    bundle_use(cx, bundle, file);
    if (bundle->options.signature && !same(kind->name, "tensorflow"))
        note(cx, "The option signature is for a TensorFlow SavedModel, and does nothing to a model in %s.", kind->name);
    return kind->framework ? import_read(cx, kind, bundle, file->contents) : kind->read(cx, bundle, file->contents);
}

static Model *read_folder(Ctx *cx, Bundle *bundle, bool unpacked);

static Model *read_file(Ctx *cx, Bundle *bundle, const MappedFile *file, bool unpacked) {
    int index = format_index(file->contents);
    if (index != UNRECOGNISED) return read_as(cx, bundle, formats[index], file);
    const char *subject =
        bundle->options.uploaded && !strchr(file->name, '.') ? "the upload" : format(cx, "'%s'", file->name);
    const char *lookalike = lookalike_of(file->contents);
    if (lookalike) {
        fail(cx, E_BAD_MODEL, "%s is %s", subject, lookalike);
    } else if (is_archive(file->contents) && unpacked) {
        fail(cx, E_BAD_MODEL, "%s is an archive inside an archive; pack the model's own files", subject);
    } else if (is_archive(file->contents)) {
        Bundle inner = {bundle->options, bundle->result, archive_unpack(cx, file), .whole_folder = true};
        return inner.root ? read_folder(cx, &inner, true) : NULL;
    } else if (onnx_may_be(file->contents)) {
        return read_as(cx, bundle, &onnx_format, file);
    } else {
        fail(cx, E_BAD_MODEL, "%s is not a model in a format that we read (%s), or its start is damaged", subject,
             formats_read(cx));
    }
    return NULL;
}

/* What a folder holds. Of one format's files only those of its earliest table line count, since the others are their
 * companions. */
typedef struct {
    int best;
    Names models, archives;
    const MappedFile *suspect; /* the likeliest to have been meant as the model */
} Survey;

static void add_model(Ctx *cx, Survey *survey, const char *name, int index) {
    bool related = survey->models.count && same(formats[index]->name, formats[survey->best]->name);
    if (related && index > survey->best) return;
    if (related && index < survey->best) survey->models.count = 0;
    if (!survey->models.count) survey->best = index;
    PUSH(cx, survey->models, name);
}

static int64_t suspicion(const MappedFile *file) {
    if (!file) return -1;
    if (is_lfs_pointer(file->contents) || strcasestr(file->name, ".onnx"))
        return INT64_MAX - (int64_t)strlen(file->name);
    return file->contents.size && lookalike_of(file->contents) ? (int64_t)file->contents.size : -1;
}

static Model *read_folder(Ctx *cx, Bundle *bundle, bool unpacked) {
    Names names = bundle_names(cx, bundle);
    Survey survey = {0};
    EACH(name, names) {
        const MappedFile *file = bundle_peek(cx, bundle, *name);
        if (!file) return NULL;
        int index = format_index(file->contents);
        if (index != UNRECOGNISED) add_model(cx, &survey, *name, index);
        if (is_archive(file->contents)) PUSH(cx, survey.archives, *name);
        if (suspicion(file) > suspicion(survey.suspect)) survey.suspect = file;
    }
    Names found = survey.models.count ? survey.models : survey.archives.count ? survey.archives : names;
    const char *place = unpacked ? "the archive" : bundle->options.uploaded ? "the upload" : "the folder";
    if (found.count == 1) return read_file(cx, bundle, bundle_peek(cx, bundle, found.at[0]), unpacked);
    if (survey.models.count)
        fail(cx, E_BAD_MODEL, "%s holds several models: %s; give one at a time", place, some_names(cx, found));
    else if (survey.suspect)
        return read_file(cx, bundle, survey.suspect, true);
    else if (names.count)
        fail(cx, E_BAD_MODEL, "%s holds no model in a format that we read (%s), only %s", place, formats_read(cx),
             some_names(cx, names));
    else
        fail(cx, E_BAD_MODEL, "%s is empty", place);
    return NULL;
}

Model *model_read(Ctx *cx, const char *path, ReadOptions options, ReadResult *result) {
    Bundle bundle = {options, result ? result : NEW(cx, ReadResult, 1), path, .whole_folder = true};
    *bundle.result = (ReadResult){0};
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) return read_folder(cx, &bundle, false);

    MappedFile *file = COPY(cx, &(MappedFile){str_copy(cx, str_of(path_last_part(path)))}, 1);
    file->path = str_copy(cx, str_of(path));
    if (!file_map(cx, path, &file->contents)) return NULL;
    bundle.root = strchr(path, '/') ? str_copy(cx, (Str){path, path_last_part(path) - path}) : ".";
    bundle.whole_folder = false;
    return read_file(cx, &bundle, file, false);
}
