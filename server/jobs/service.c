#include "server/jobs/service.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/file.h"
#include "server/base/digest.h"
#include "server/base/disk.h"
#include "server/base/log.h"
#include "server/jobs/health.h"
#include "server/jobs/quota.h"
#include "server/jobs/upkeep.h"
#include "server/store/schema.h"

enum { LOCK_TRIES = 40, MICROSECONDS_BETWEEN_TRIES = 50000 };

static void remove_folder(void *path) { path_remove_all(path); }

/* Waits a little, for a daemon that was just killed. */
static bool lock_folder(Ctx *cx, const char *folder) {
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return error_from_errno(&cx->error, "cannot open the data folder %s", folder);
    close_with_context(cx, fd);
    for (int tries = 0; tries < LOCK_TRIES; tries++) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0) return true;
        if (errno != EWOULDBLOCK) return error_from_errno(&cx->error, "cannot lock the data folder %s", folder);
        usleep(MICROSECONDS_BETWEEN_TRIES);
    }
    return fail(cx, E_USAGE, "another daemon is using the data folder %s; stop it, or give this one its own --data",
                folder);
}

static char *resolved(Ctx *cx, const char *path) {
    char *absolute = realpath(path, NEW(cx, char, PATH_MAX));
    if (!absolute) error_from_errno(&cx->error, "cannot find %s", path);
    return absolute;
}

static bool open_data_folder(Ctx *cx, Service *service) {
    const char *given = service->settings->data;
    const char *data = make_parents(cx, format(cx, "%s/", given)) ? resolved(cx, given) : NULL;
    if (!data || !lock_folder(cx, data)) return false;
    service->scratch = format(cx, "%s/" SCRATCH_FOLDER, data);
    service->data = data;
    path_remove_all(service->scratch);
    ballast_drop(cx, data); /* so that it can start on a full disk */
    if (!make_parents(cx, format(cx, "%s/", service->scratch))) return false;
    ctx_defer(cx, remove_folder, (void *)service->scratch);
    return true;
}

static bool digest_program(Ctx *cx, void *argument) {
    Service *service = argument;
    Str bytes;
    if (!file_map(cx, service->program, &bytes)) return false;
    memcpy((char *)service->build, digest_of(cx, bytes), 2 * SHA256_DIGEST_SIZE);
    return true;
}

static bool find_program(Ctx *cx, Service *service) {
    char *self = resolved(cx, "/proc/self/exe");
    if (!self) return false;
    *strrchr(self, '/') = '\0';
    service->program = format(cx, "%s/graphlathe", self);
    service->build = NEW(cx, char, 2 * SHA256_DIGEST_SIZE + 1);
    Ctx brief = {0}; /* so that the program does not stay mapped */
    ctx_guard(&brief, digest_program, service);
    ctx_close(&brief);
    return ok(&brief) ||
           fail(cx, E_USAGE, "%s; the daemon runs its jobs with that program, so install both", brief.error.message);
}

static const char *replica_name(Ctx *cx, const ServeSettings *settings, const char *data) {
    if (!settings->database) return "local";
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    return format(cx, "%s-%.6s", host, digest_of(cx, str_of(data)));
}

static bool open_blobs(Ctx *cx, Service *service, const char *data) {
    const ServeSettings *settings = service->settings;
    bool in_bucket = settings->blobs && starts_with(settings->blobs, "s3://");
    if ((in_bucket || settings->s3_sources.count) && !(service->s3 = s3_connect(cx, settings->s3_endpoint)))
        return false;
    if (in_bucket)
        service->blobs = blobs_in_bucket(cx, service->s3, settings->blobs);
    else
        service->blobs = blobs_in_folder(cx, settings->blobs ? settings->blobs : format(cx, "%s/blobs", data));
    return service->blobs && service->blobs->is_usable(cx, service->blobs);
}

Service *service_open(Ctx *cx, const ServeSettings *settings, int cores) {
    Service *service = NEW(cx, Service, 1);
    service->settings = settings;
    service->cores = cores;
    service->events = events_new(cx);
    service->metrics = metrics_new(cx);
    if (!find_program(cx, service) || !open_data_folder(cx, service)) return NULL;
    const char *data = service->data;
    service->replica = replica_name(cx, settings, data);
    service->database = database_open(cx, settings->database ? settings->database : format(cx, "%s/jobs.sqlite", data),
                                      (Audience){events_hear, service->events});
    bool opened = service->database && schema_prepare(cx, service->database) && open_blobs(cx, service, data) &&
                  recover_jobs(cx, service, service->replica);
    ballast_keep(cx, data);
    service->reservations = reservations_new(cx);
    service->probes = probes_new(cx, service);
    return opened ? service : NULL;
}

void restore_scratch(const Service *service) {
    if (mkdir(service->scratch, 0700) == 0) log_warning("scratch folder made again", "{}");
}
