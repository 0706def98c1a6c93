/* libFuzzer's way in. FUZZ_TARGET names the target. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "api/job/job.h"
#include "tests/fuzz/targets.h"

enum { LARGEST_FILE = 64 << 20 }; /* a few bytes may rightly ask for gigabytes of scratch space */

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const FuzzTarget *target;

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    const char *name = getenv("FUZZ_TARGET");
    if (!name || !(target = fuzz_target_named(name))) {
        fputs("Set FUZZ_TARGET to one of the names in tests/fuzz/targets.c.\n", stderr);
        exit(EXIT_FAILURE);
    }
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){LARGEST_FILE, LARGEST_FILE});
    job_warm_up();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    signal(SIGXFSZ, SIG_IGN); /* libFuzzer puts its own handler there after the start */
    if (!fuzz_target_survives(target, (Str){(const char *)data, size})) abort();
    return 0;
}
