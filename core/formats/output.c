#include "core/formats/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/bounds.h"
#include "core/base/file.h"
#include "core/base/text.h"

/* Writes start and end at multiples of this, which lets the kernel cache the file in large pages. */
enum { BUFFER_BYTES = 128 << 10 };
/* Little enough that `file_may_grow` still sees a disk fill up in time. */
enum { RESERVED_AHEAD = 1 << 20 };

struct Output {
    Ctx *cx;
    const char *path;
    int fd;
    int64_t size, written, reserved, expected;
    char *buffer;
    size_t buffered;
};

static void discard(const Output *output) {
    struct stat status;
    if (lstat(output->path, &status) == 0 && S_ISREG(status.st_mode)) unlink(output->path);
}

static void abandon_if_open(void *resource) {
    Output *output = resource;
    free(output->buffer);
    if (output->fd < 0) return;
    close(output->fd);
    discard(output);
}

Output *output_open(Ctx *cx, const char *path) {
    Output *output = NEW(cx, Output, 1);
    *output = (Output){cx, str_copy(cx, str_of(path)), .fd = -1};
    ctx_defer(cx, abandon_if_open, output);
    if (!(output->buffer = malloc(BUFFER_BYTES))) ctx_out_of_memory(cx);
    output->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (output->fd >= 0) return output;
    error_from_errno(&cx->error, "cannot write %s", path);
    return NULL;
}

void output_expect(Output *output, int64_t size) { output->expected = size; }

/* ext4 takes a third less time to write to room that is reserved. If that fails, the write will say why. */
static void reserve_ahead(Output *output) {
    int64_t end = smaller(output->written + RESERVED_AHEAD, output->expected);
    if (output->written < output->reserved || end <= output->written) return;
    fallocate(output->fd, FALLOC_FL_KEEP_SIZE, output->written, end - output->written);
    output->reserved = end;
}

static void write_all(Output *output, const char *data, size_t size) {
    for (size_t done = 0, taken; done < size && ok(output->cx); done += taken) {
        reserve_ahead(output);
        int64_t room = output->reserved - output->written, rest = (int64_t)(size - done);
        taken = (size_t)(room > 0 ? smaller(room, rest) : rest);
        file_write(output->cx, output->fd, (Str){data + done, taken}, output->path);
        output->written += (int64_t)taken;
    }
}

static void flush(Output *output) {
    write_all(output, output->buffer, output->buffered);
    output->buffered = 0;
}

void output_write(Output *output, const void *data, size_t size) {
    output->size += (int64_t)size;
    for (const char *rest = data; size;) {
        size_t room = BUFFER_BYTES - output->buffered, taken = size < room ? size : room;
        if (taken == BUFFER_BYTES) {
            taken = size - size % BUFFER_BYTES;
            write_all(output, rest, taken);
        } else {
            memcpy(output->buffer + output->buffered, rest, taken);
            output->buffered += taken;
            if (taken == room) flush(output);
        }
        rest += taken;
        size -= taken;
    }
}

void output_align(Output *output, size_t alignment) {
    static const char zeros[512];
    for (size_t missing; (missing = -(uint64_t)output->size % alignment);)
        output_write(output, zeros, missing < sizeof zeros ? missing : sizeof zeros);
}

int64_t output_size(const Output *output) { return output->size; }

bool output_close(Output *output) {
    flush(output);
    if (close(output->fd) != 0) error_from_errno(&output->cx->error, "cannot write %s", output->path);
    output->fd = -1;
    free(output->buffer);
    output->buffer = NULL;
    if (!ok(output->cx)) discard(output);
    return ok(output->cx);
}
