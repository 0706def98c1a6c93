/* One process of the daemon's pool. It warms up once, then forks a confined child for each job. */
#pragma once

/* `graphlathe worker`, which only the daemon starts. `argv[0]` is "worker". Returns the exit code. */
int worker_main(int argc, char **argv);
