/* Every call to the operating system, so that a port replaces only this and platform.c. */
#ifndef PLATFORM_H
#define PLATFORM_H

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef pthread_mutex_t platform_lock;
typedef pthread_cond_t platform_signal;
typedef pthread_once_t platform_once;
#define PLATFORM_LOCK_INIT PTHREAD_MUTEX_INITIALIZER
#define PLATFORM_SIGNAL_INIT PTHREAD_COND_INITIALIZER
#define PLATFORM_ONCE_INIT PTHREAD_ONCE_INIT

void platform_acquire(platform_lock *lock);
void platform_release(platform_lock *lock);
void platform_wait(platform_signal *signal, platform_lock *lock);
void platform_wait_for(platform_signal *signal, platform_lock *lock, int64_t nanoseconds);
void platform_wake_one(platform_signal *signal);
void platform_wake_all(platform_signal *signal);
void platform_run_once(platform_once *once, void (*function)(void));
/* The thread is detached, and blocks the signals that are meant for the program. */
bool platform_start_thread(void *(*function)(void *));
void platform_yield(void);
bool platform_on_main_thread(void);
void platform_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

int64_t platform_nanoseconds(void);
/* The CPUs that affinity and the cgroup quota leave to this process. */
int platform_cpu_count(void);
/* The most that this process could ever hold: memory and swap, within the cgroup's limit. */
int64_t platform_memory_bytes(void);
/* Aligned to 64 bytes, on huge pages if large. Give it to free(). */
void *platform_allocate(size_t bytes);

/* NULL on failure, with the cause in *problem. Libraries are never unloaded. */
void *platform_open_library(const char *path, const char **problem);
void *platform_find_symbol(void *library, const char *name);

#endif
