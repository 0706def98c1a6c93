/* Marks memory that is ours but must not be touched, if the address sanitizer is on. */
#pragma once

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { POISONED_GAP = 16 }; /* bytes to leave between objects, so that the sanitizer sees an overrun */
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { POISONED_GAP = 0 };
#endif
