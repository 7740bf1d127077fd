#ifdef __APPLE__
#include <pthread/qos.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysctl.h>
#include <unistd.h>

#include "platform/posix.h"

/* The default of 512 KiB is less than an op may count on elsewhere. */
enum { STACK_BYTES = 8 << 20 };

/* A thread of a lower class would be kept on the efficiency cores. */
void posix_set_thread_attributes(pthread_attr_t *attributes)
{
    pthread_attr_setstacksize(attributes, STACK_BYTES);
    pthread_attr_set_qos_class_np(attributes, QOS_CLASS_USER_INITIATED, 0);
}

void posix_advise(void *memory, size_t bytes)
{
    (void)memory, (void)bytes;
}

bool posix_is_truncated(const char *path, uint64_t file_bytes)
{
    (void)path, (void)file_bytes;
    return false; /* dyld checks this itself. */
}

bool platform_on_main_thread(void)
{
    return pthread_main_np();
}

static bool read_level(int level, const char *field, void *value, size_t bytes)
{
    char key[48];
    (void)snprintf(key, sizeof key, "hw.perflevel%d.%s", level, field);
    return sysctlbyname(key, value, &bytes, NULL, 0) == 0;
}

/* All but the efficiency cores, since a piece on one of those would keep the others waiting. Level
 * 0 is the fastest. What follows it is "Efficiency" on most chips, but "Performance" on those whose
 * level 0 is "Super". */
int platform_cpu_count(void)
{
    int total = 0, count;
    for (int level = 0; read_level(level, "logicalcpu", &count, sizeof count); level++) {
        char name[64] = "";
        bool is_named = read_level(level, "name", name, sizeof name - 1);
        if (level == 0 || (is_named && strcmp(name, "Efficiency") != 0))
            total += count;
    }
    return total > 0 ? total : (int)sysconf(_SC_NPROCESSORS_ONLN);
}

/* Swap grows on demand, so no limit is fixed. The system ends a process at a few times the
 * memory. */
int64_t platform_memory_bytes(void)
{
    int64_t memory = 0;
    size_t bytes = sizeof memory;
    return sysctlbyname("hw.memsize", &memory, &bytes, NULL, 0) == 0 ? 4 * memory : INT64_MAX;
}

#endif
