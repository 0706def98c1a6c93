#include "server/worker/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <seccomp.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/base/ctx.h"

/* Landlock's rights by the version that brought them, since the build's headers may be older than the kernel. */
enum { FIRST_RIGHTS = (1 << 13) - 1, RIGHT_TO_MOVE = 1 << 13, RIGHT_TO_TRUNCATE = 1 << 14 };
enum {
    READING = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR,
    WRITING = LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_MAKE_DIR |
              LANDLOCK_ACCESS_FS_REMOVE_FILE | LANDLOCK_ACCESS_FS_REMOVE_DIR | RIGHT_TO_MOVE | RIGHT_TO_TRUNCATE,
};

/* Any other call answers ENOSYS, on which the C library falls back to an older one where it has one. */
// clang-format off
static const char *const allowed_calls[] = {
    /* files */
    "open", "openat", "openat2", "close", "dup", "read", "pread64", "readv", "write", "pwrite64", "writev", "lseek",
    "stat", "lstat", "fstat", "newfstatat", "statx", "statfs", "fstatfs", "access", "faccessat", "faccessat2",
    "readlink", "readlinkat", "getcwd", "getdents64", "mkdir", "mkdirat", "rmdir", "unlink", "unlinkat", "rename",
    "renameat", "renameat2", "ftruncate", "fallocate", "fadvise64", "readahead", "fsync", "fdatasync",
    "sync_file_range", "copy_file_range", "sendfile", "umask",
    /* memory */
    "brk", "mmap", "munmap", "mremap", "mprotect", "madvise", "msync", "mincore",
    /* threads */
    "futex", "set_robust_list", "rseq", "sched_yield", "sched_getaffinity", "getcpu", "rt_sigaction",
    "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall", "arch_prctl", "exit", "exit_group",
    /* facts about itself */
    "clock_gettime", "clock_getres", "gettimeofday", "time", "nanosleep", "clock_nanosleep", "getpid", "gettid",
    "getuid", "geteuid", "getrandom", "getrusage", "sysinfo", "uname",
};
// clang-format on

static bool allow_calls(scmp_filter_ctx rules) {
    for (int i = 0; i < COUNT_OF(allowed_calls); i++) {
        int call = seccomp_syscall_resolve_name(allowed_calls[i]); /* negative if this architecture has none */
        if (call >= 0 && seccomp_rule_add(rules, SCMP_ACT_ALLOW, call, 0) != 0) return false;
    }
    struct scmp_arg_cmp makes_a_thread = SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD);
    return seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(clone), 1, makes_a_thread) == 0 &&
           seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(prlimit64), 1, SCMP_A2(SCMP_CMP_EQ, 0)) == 0 &&
           seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_LE, F_SETFL)) == 0 &&
           seccomp_rule_add(rules, SCMP_ACT_ALLOW, SCMP_SYS(fcntl), 1, SCMP_A1(SCMP_CMP_EQ, F_DUPFD_CLOEXEC)) == 0;
}

static struct sock_fprog compile_filter(void) {
    struct sock_fprog program = {0};
    /* With no program to load, a kernel that has filters answers EFAULT. */
    if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, NULL) == 0 || errno != EFAULT) return program;
    scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int file = memfd_create("filter", MFD_CLOEXEC);
    if (rules && file >= 0 && allow_calls(rules) && seccomp_export_bpf(rules, file) == 0) {
        off_t size = lseek(file, 0, SEEK_CUR);
        program.filter = malloc(size);
        if (program.filter && pread(file, program.filter, size, 0) == size) program.len = size / sizeof *program.filter;
    }
    if (file >= 0) close(file);
    seccomp_release(rules);
    return program;
}

Confinement confinement_prepare(void) {
    long version = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    return (Confinement){.landlock_version = version > 0 ? (int)version : 0, .filter = compile_filter()};
}

void confinement_free(Confinement *confinement) { free(confinement->filter.filter); }

static bool grant(int ruleset, const char *folder, uint64_t rights) {
    struct landlock_path_beneath_attr rule = {rights, open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC)};
    if (rule.parent_fd < 0) return false;
    bool granted = syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) == 0;
    close(rule.parent_fd);
    return granted;
}

static bool restrict_files(int version, const char *readable, const char *writable) {
    uint64_t known = FIRST_RIGHTS | (version >= 2 ? RIGHT_TO_MOVE : 0) | (version >= 3 ? RIGHT_TO_TRUNCATE : 0);
    struct landlock_ruleset_attr handled = {.handled_access_fs = known};
    int ruleset = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    if (ruleset < 0) return false;
    bool restricted = grant(ruleset, readable, READING) && grant(ruleset, writable, (READING | WRITING) & known) &&
                      syscall(SYS_landlock_restrict_self, ruleset, 0) == 0;
    close(ruleset);
    return restricted;
}

bool confine(const Confinement *confinement, const char *readable, const char *writable, Error *error) {
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return error_from_errno(error, "cannot give up privileges");
    if (confinement->landlock_version && !restrict_files(confinement->landlock_version, readable, writable))
        return error_from_errno(error, "cannot confine the job to its folder");
    if (confinement->filter.len && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &confinement->filter) != 0)
        return error_from_errno(error, "cannot restrict the job's system calls");
    return true;
}
