#include "base/settings.h"

#include <open3dlike/runtime.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "platform/platform.h"

static const char *const level_names[] = {"baseline", "avx2", "avx512"};

/* 0 until the settings are read, and negated as long as the user has not chosen it. */
static atomic_int thread_count;
static int cpu_level;
static char problem[200];

static int level_cap(void)
{
    const char *name = getenv("OPEN3DLIKE_SIMD");
    if (!name || !*name)
        return O3L_CPU_AVX512;
    for (int level = O3L_CPU_BASELINE; level <= O3L_CPU_AVX512; level++)
        if (strcmp(name, level_names[level]) == 0)
            return level;
    (void)snprintf(problem, sizeof problem,
                   "OPEN3DLIKE_SIMD must be baseline, avx2 or avx512, got '%.40s'", name);
    return O3L_CPU_BASELINE;
}

/* joblib and Dask limit their workers through OpenMP's variable. It may hold a list, whose first
 * item is for the outermost loop. It is not ours, so a bad value is passed over. */
static int automatic_thread_count(void)
{
    const char *text = getenv("OMP_NUM_THREADS");
    char *end = NULL;
    long count = text ? strtol(text, &end, 10) : 0;
    if (count < 1 || !strchr(", ", *end))
        count = platform_cpu_count();
    return count < 1 ? 1 : count > O3L_MAX_THREADS ? O3L_MAX_THREADS : (int)count;
}

static int default_thread_count(void)
{
    const char *text = getenv("OPEN3DLIKE_NUM_THREADS");
    if (!text || !*text)
        return -automatic_thread_count();
    char *end;
    long count = strtol(text, &end, 10);
    if (!*end && count >= 1 && count <= O3L_MAX_THREADS)
        return (int)count;
    (void)snprintf(problem, sizeof problem,
                   "OPEN3DLIKE_NUM_THREADS must be a whole number from 1 to %d, got '%.40s'",
                   O3L_MAX_THREADS, text);
    return 1;
}

COLD static void read_settings(void)
{
    platform_lock();
    if (!thread_count) {
        int detected = platform_cpu_level(), cap = level_cap();
        cpu_level = detected < cap ? detected : cap;
        thread_count = default_thread_count();
    }
    platform_unlock();
}

static void ensure_settings(void)
{
    if (!thread_count)
        read_settings();
}

int settings_check_environment(void)
{
    ensure_settings();
    return *problem ? error_set(O3L_BAD_VALUE, "%s", problem) : O3L_OK;
}

const char *cpu_level_name(int level)
{
    return level_names[level];
}

int32_t o3l_cpu_level(void)
{
    ensure_settings();
    return cpu_level;
}

int32_t o3l_get_num_threads(void)
{
    ensure_settings();
    int count = thread_count;
    return abs(count);
}

bool settings_threads_are_automatic(void)
{
    ensure_settings();
    return thread_count < -1;
}

void settings_default_to_one_thread(void)
{
    ensure_settings();
    int count = thread_count;
    if (count < 0)
        atomic_compare_exchange_strong(&thread_count, &count, -1);
}

static int set_thread_count(int32_t count, bool is_chosen)
{
    ensure_settings();
    if (count < 1 || count > O3L_MAX_THREADS)
        return error_set(O3L_BAD_VALUE, "the thread count must be from 1 to %d, got %d",
                         O3L_MAX_THREADS, count);
    thread_count = is_chosen || thread_count > 0 ? count : -count;
    return O3L_OK;
}

int o3l_set_num_threads(int32_t count)
{
    return set_thread_count(count, true);
}

int o3l_limit_num_threads(int32_t count)
{
    return set_thread_count(count, false);
}
