#define _GNU_SOURCE
#include "platform.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#ifdef __linux__
#include <link.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#endif

enum { BILLION = 1000000000, HUGE_PAGE = 2 << 20, SMALL_BLOCK = 128 << 10, LARGE_BLOCK = 16 << 20 };

void platform_acquire(platform_lock *lock)
{
    pthread_mutex_lock(lock);
}

void platform_release(platform_lock *lock)
{
    pthread_mutex_unlock(lock);
}

void platform_wait(platform_signal *signal, platform_lock *lock)
{
    pthread_cond_wait(signal, lock);
}

void platform_wait_for(platform_signal *signal, platform_lock *lock, int64_t nanoseconds)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    nanoseconds += until.tv_nsec;
    until.tv_sec += nanoseconds / BILLION;
    until.tv_nsec = nanoseconds % BILLION;
    pthread_cond_timedwait(signal, lock, &until);
}

void platform_wake_one(platform_signal *signal)
{
    pthread_cond_signal(signal);
}

void platform_wake_all(platform_signal *signal)
{
    pthread_cond_broadcast(signal);
}

void platform_run_once(platform_once *once, void (*function)(void))
{
    pthread_once(once, function);
}

bool platform_start_thread(void *(*function)(void *))
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* A fault in an op should still reach a debugger or faulthandler. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGFPE);
    sigdelset(&blocked, SIGILL);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    bool started = pthread_create(&thread, NULL, function, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started)
        pthread_detach(thread);
    return started;
}

void platform_yield(void)
{
    sched_yield();
}

void platform_on_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void))
{
    pthread_atfork(before, in_parent, in_child);
}

int64_t platform_nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * BILLION + now.tv_nsec;
}

/* glibc gives freed memory back to the system once there is twice as much as the largest block that
 * it has seen freed. An op's several arrays are more than that, so each call would map its pages
 * anew, which can take longer than the work. This block is never touched. */
static void let_malloc_keep_pages(void)
{
    void *volatile block = malloc(LARGE_BLOCK);
    free(block);
}

void *platform_allocate(size_t bytes)
{
    static platform_once once = PTHREAD_ONCE_INIT;
    if (bytes > SMALL_BLOCK)
        platform_run_once(&once, let_malloc_keep_pages);
    void *memory = NULL;
    if (posix_memalign(&memory, 64, bytes ? bytes : 1) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= 2 * (size_t)HUGE_PAGE) {
        size_t skip = -(uintptr_t)memory % HUGE_PAGE;
        madvise((char *)memory + skip, (bytes - skip) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
#endif
    return memory;
}

#ifdef __linux__

bool platform_on_main_thread(void)
{
    return syscall(SYS_gettid) == getpid();
}

/* The number in that place on the file's first line; 0 for "max", -1 or a missing file. */
static double read_limit(const char *folder, const char *name, int place)
{
    char path[PATH_MAX + 64], line[64];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *next = fgets(line, sizeof line, file);
    (void)fclose(file);
    double number = 0;
    for (int i = 0; next && i <= place; i++)
        number = strtod(next, &next);
    return number > 0 ? number : 0;
}

static double cpu_limit(const char *folder, bool unified)
{
    double quota = read_limit(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    double period = read_limit(folder, unified ? "cpu.max" : "cpu.cfs_period_us", unified);
    return period > 0 ? quota / period : 0;
}

static double memory_limit(const char *folder, bool unified)
{
    return read_limit(folder, unified ? "memory.max" : "memory.limit_in_bytes", 0);
}

static bool lists_controller(char *list, const char *controller)
{
    for (const char *name; (name = strsep(&list, ","));)
        if (strcmp(name, controller) == 0)
            return true;
    return false;
}

/* The lowest of `limit` and the limits on our cgroup and its ancestors, version 1 or 2. */
static double within_cgroup(double limit, const char *controller,
                            double (*limit_of)(const char *folder, bool unified))
{
    FILE *file = fopen("/proc/self/cgroup", "re");
    if (!file)
        return limit;
    char line[PATH_MAX], folder[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        char *rest = line;
        strsep(&rest, ":");
        char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        bool unified = group && !*controllers;
        if (!group || !(unified || lists_controller(controllers, controller)))
            continue;
        (void)snprintf(folder, sizeof folder, "/sys/fs/cgroup/%s%s/", unified ? "" : controller,
                       group);
        for (char *cut; (cut = strrchr(folder + strlen("/sys/fs/cgroup"), '/'));) {
            *cut = 0;
            double found = limit_of(folder, unified);
            if (found > 0 && found < limit)
                limit = found;
        }
    }
    (void)fclose(file);
    return limit;
}

int platform_cpu_count(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)(within_cgroup((double)count, "cpu", cpu_limit) + 0.999);
}

int64_t platform_memory_bytes(void)
{
    struct sysinfo info;
    if (sysinfo(&info) != 0)
        return INT64_MAX;
    double memory = within_cgroup((double)info.totalram * info.mem_unit, "memory", memory_limit);
    return (int64_t)(memory + (double)info.totalswap * info.mem_unit);
}

/* dlopen maps a half-written file and then dies of SIGBUS. */
static bool is_truncated(const char *path, uint64_t file_bytes)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        return false;
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;
    bool truncated = false;
    if (fread(&header, sizeof header, 1, file) == 1 &&
        memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_phentsize == sizeof segment &&
        fseek(file, (long)header.e_phoff, SEEK_SET) == 0)
        for (int i = 0; i < header.e_phnum && !truncated; i++)
            truncated = fread(&segment, sizeof segment, 1, file) != 1 ||
                        segment.p_offset + segment.p_filesz > file_bytes;
    (void)fclose(file);
    return truncated;
}

#else /* macOS */

bool platform_on_main_thread(void)
{
    return pthread_main_np();
}

int platform_cpu_count(void)
{
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
}

int64_t platform_memory_bytes(void)
{
    return INT64_MAX; /* Swap grows on demand. */
}

static bool is_truncated(const char *path, uint64_t file_bytes)
{
    (void)path, (void)file_bytes;
    return false; /* dyld checks this itself. */
}

#endif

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
    else if (is_truncated(full, (uint64_t)status.st_size))
        *problem = "the file is truncated";
    else if (!(library = dlopen(full, RTLD_NOW | RTLD_LOCAL)))
        *problem = dlerror();
    return library;
}

void *platform_find_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}
