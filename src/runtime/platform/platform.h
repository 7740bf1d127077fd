/* Every call to the operating system. Each system has one file here, which is empty on the others;
 * posix.c holds what Linux and macOS share. */
#ifndef PLATFORM_H
#define PLATFORM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The runtime needs one lock, and two condition variables under it. */
enum condition { JOB_POSTED, JOB_FINISHED, CONDITION_COUNT };

void platform_lock(void);
void platform_unlock(void);
void platform_wait(enum condition condition);
void platform_wait_for(enum condition condition, int64_t nanoseconds);
void platform_wake_one(enum condition condition);
void platform_wake_all(enum condition condition);

/* The thread is detached, and blocks the signals that are meant for the program. */
bool platform_start_thread(void (*function)(void));
void platform_yield(void);
/* True as well where the system cannot tell. */
bool platform_on_main_thread(void);
/* Has `reset` called in the child of each fork, with the lock held. */
void platform_after_fork(void (*reset)(void));

int64_t platform_nanoseconds(void);
/* The processor time of this thread alone. */
int64_t platform_thread_nanoseconds(void);
/* The CPUs that this process may use, within its affinity and quota. */
int platform_cpu_count(void);
/* The highest O3L_CPU_ level that both the processor and the system support. */
int platform_cpu_level(void);
/* The most that this process could ever hold: memory and swap, within its container's limit. */
int64_t platform_memory_bytes(void);

/* Aligned to 64 bytes, and on huge pages if large. Only the two functions below may take it. */
void *platform_allocate(size_t bytes);
/* Like realloc. What it returns may be aligned to only 16 bytes. */
void *platform_shrink(void *memory, size_t bytes);
void platform_free(void *memory);

/* The path is UTF-8 on Windows. NULL on failure, with the cause in *problem. Libraries are never
 * unloaded. */
void *platform_open_library(const char *path, const char **problem);
void *platform_find_symbol(void *library, const char *name);
/* The full path of the library that holds this code. False if it is not known or does not fit. */
bool platform_own_path(char *path, size_t bytes);

#if defined(_WIN32)
#define PLATFORM_SEPARATOR '\\'
#define PLATFORM_LIBRARY_SUFFIX ".dll"
#elif defined(__APPLE__)
#define PLATFORM_SEPARATOR '/'
#define PLATFORM_LIBRARY_SUFFIX ".dylib"
#else
#define PLATFORM_SEPARATOR '/'
#define PLATFORM_LIBRARY_SUFFIX ".so"
#endif

#endif
