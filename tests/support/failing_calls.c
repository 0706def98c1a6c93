/* For LD_PRELOAD. FAIL_MALLOC=N fails that allocation, from 0, and FAIL_FILES=N that call which needs room on a disk.
 * For a process that goes on, FAIL_COUNTDOWN names a file of one int64, which the test may set again at any time. Each
 * allocation counts it down, and the one that reaches 0 fails. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t nmemb, size_t size);
void *__libc_realloc(void *ptr, size_t size);

static atomic_llong *countdown;

__attribute__((constructor)) static void map_countdown(void) {
    const char *path = getenv("FAIL_COUNTDOWN");
    if (path) countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, open(path, O_RDWR), 0);
}

static bool counts_out(void) {
    if (!countdown || --*countdown != 0) return false;
    errno = ENOMEM;
    return true;
}

static bool fails(const char *variable, long *calls, int cause) {
    const char *doomed = getenv(variable);
    if (!doomed || (*calls)++ != atol(doomed)) return false;
    fputs("injected\n", stderr);
    errno = cause;
    return true;
}

static bool disk_fails(void) {
    static long calls;
    return fails("FAIL_FILES", &calls, ENOSPC);
}

void *malloc(size_t size) {
    static long calls;
    if (countdown) return counts_out() ? NULL : __libc_malloc(size);
    return fails("FAIL_MALLOC", &calls, ENOMEM) ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size) { return counts_out() ? NULL : __libc_calloc(nmemb, size); }
void *realloc(void *ptr, size_t size) { return counts_out() ? NULL : __libc_realloc(ptr, size); }

ssize_t write(int fd, const void *buf, size_t n) { return disk_fails() ? -1 : REAL(write)(fd, buf, n); }
int rename(const char *old, const char *new) { return disk_fails() ? -1 : REAL(rename)(old, new); }
int fsync(int fd) { return disk_fails() ? -1 : REAL(fsync)(fd); }
char *mkdtemp(char *template) { return disk_fails() ? NULL : REAL(mkdtemp)(template); }
int close(int fd) { return REAL(close)(fd) != 0 || disk_fails() ? -1 : 0; }
int fclose(FILE *stream) { return REAL(fclose)(stream) != 0 || disk_fails() ? EOF : 0; }
