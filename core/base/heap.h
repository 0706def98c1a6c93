/* Page faults can cost a run more than its arithmetic, since tensors are large and short-lived. */
#pragma once

#include <stddef.h>

/* Makes malloc keep freed memory for the next tensor. For a process that does one job and ends.
 * The heap grows by `growth` bytes at a time. Each step loses up to two huge pages to small ones. */
void heap_keep_freed_memory(int growth);
/* As malloc, but tells the watcher first. */
void *heap_alloc(size_t size);

/* `before_growth` is called, on the thread that allocates, for every few megabytes and with the size of the latest
 * block. It may wait. */
void heap_watch(void (*before_growth)(size_t size));
/* Tells the watcher of an allocation that does not go through `heap_alloc`. */
void heap_expect(size_t size);
