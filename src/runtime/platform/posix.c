#ifndef _WIN32
#define _GNU_SOURCE
#include "platform/posix.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { BILLION = 1000000000, LOCK_ATTEMPTS = 200 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t conditions[CONDITION_COUNT] = {PTHREAD_COND_INITIALIZER,
                                                     PTHREAD_COND_INITIALIZER};
static void (*reset_in_child)(void);

/* The lock is held for a few instructions, and dozens of threads may want it at once. To sleep on
 * it would queue their wake-ups one behind another. */
void platform_lock(void)
{
    for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++)
        if (pthread_mutex_trylock(&lock) == 0)
            return;
    pthread_mutex_lock(&lock);
}

void platform_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

void platform_wait(enum condition condition)
{
    pthread_cond_wait(&conditions[condition], &lock);
}

void platform_wait_for(enum condition condition, int64_t nanoseconds)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    nanoseconds += until.tv_nsec;
    until.tv_sec += nanoseconds / BILLION;
    until.tv_nsec = nanoseconds % BILLION;
    pthread_cond_timedwait(&conditions[condition], &lock, &until);
}

void platform_wake_one(enum condition condition)
{
    pthread_cond_signal(&conditions[condition]);
}

void platform_wake_all(enum condition condition)
{
    pthread_cond_broadcast(&conditions[condition]);
}

static void *run_thread(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

bool platform_start_thread(void (*function)(void))
{
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    posix_set_thread_attributes(&attributes);
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* A fault in an op should still reach a debugger or faulthandler. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, &attributes, run_thread, (void *)function) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return started;
}

void platform_yield(void)
{
    sched_yield();
}

static void restart_in_child(void)
{
    for (int i = 0; i < CONDITION_COUNT; i++)
        conditions[i] = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    reset_in_child();
    platform_unlock();
}

void platform_after_fork(void (*reset)(void))
{
    reset_in_child = reset;
    pthread_atfork(platform_lock, platform_unlock, restart_in_child);
}

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * BILLION + now.tv_nsec;
}

int64_t platform_nanoseconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

int64_t platform_thread_nanoseconds(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

void *platform_allocate(size_t bytes)
{
    void *memory = NULL;
    if (posix_memalign(&memory, 64, bytes ? bytes : 1) != 0)
        return NULL;
    posix_advise(memory, bytes);
    return memory;
}

void *platform_shrink(void *memory, size_t bytes)
{
    return realloc(memory, bytes ? bytes : 1);
}

void platform_free(void *memory)
{
    free(memory);
}

void *platform_open_library(const char *path, const char **problem)
{
    /* A full path keeps dlopen from searching the system's folders for a bare name. */
    char full[PATH_MAX];
    struct stat status;
    void *library = NULL;
    if (!realpath(path, full) || stat(full, &status) != 0)
        *problem = errno == ENOENT ? "no such file" : strerror(errno);
    else if (!S_ISREG(status.st_mode))
        *problem = "not a file";
    else if (posix_is_truncated(full, (uint64_t)status.st_size))
        *problem = "the file is truncated";
    else if (!(library = dlopen(full, RTLD_NOW | RTLD_LOCAL)))
        *problem = dlerror();
    return library;
}

void *platform_find_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}

bool platform_own_path(char *path, size_t bytes)
{
    Dl_info library;
    char full[PATH_MAX];
    if (!dladdr(&lock, &library) || !realpath(library.dli_fname, full) || strlen(full) >= bytes)
        return false;
    memcpy(path, full, strlen(full) + 1);
    return true;
}

#endif
