#ifdef __linux__
#define _GNU_SOURCE
#include <link.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "platform/cgroup.h"
#include "platform/posix.h"

enum { HUGE_PAGE = 2 << 20, SMALL_BLOCK = 128 << 10, LARGE_BLOCK = 16 << 20 };

void posix_set_thread_attributes(pthread_attr_t *attributes)
{
    (void)attributes;
}

/* glibc gives freed memory back to the system once there is twice as much as the largest block that
 * it has seen freed. An op's several arrays are more than that, so each call would map its pages
 * anew, which can take longer than the work. This block is never touched. */
static void let_malloc_keep_pages(void)
{
    void *volatile block = malloc(LARGE_BLOCK);
    free(block);
}

void posix_advise(void *memory, size_t bytes)
{
    static atomic_flag done = ATOMIC_FLAG_INIT;
    if (bytes > SMALL_BLOCK && !atomic_flag_test_and_set(&done))
        let_malloc_keep_pages();
    if (bytes >= 2 * (size_t)HUGE_PAGE) {
        size_t skip = -(uintptr_t)memory % HUGE_PAGE;
        madvise((char *)memory + skip, (bytes - skip) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
    }
}

bool platform_on_main_thread(void)
{
    return syscall(SYS_gettid) == getpid();
}

int platform_cpu_count(void)
{
    cpu_set_t allowed;
    long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)(cgroup_limit_cpus("", (double)count) + 0.999);
}

int64_t platform_memory_bytes(void)
{
    struct sysinfo info;
    if (sysinfo(&info) != 0)
        return INT64_MAX;
    double memory = cgroup_limit_memory("", (double)info.totalram * info.mem_unit);
    return (int64_t)(memory + (double)info.totalswap * info.mem_unit);
}

/* dlopen maps a half-written file and then dies of SIGBUS. */
bool posix_is_truncated(const char *path, uint64_t file_bytes)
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

#endif
