#include "settings.h"

#include <open3dlike/runtime.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "error.h"
#include "platform.h"

static const char *const level_names[] = {"baseline", "avx2", "avx512"};

static platform_once once = PLATFORM_ONCE_INIT;
/* 0 until the settings are read, and negated as long as the user has not chosen it. */
static atomic_int thread_count;
static int cpu_level;
static char problem[200];

static int detect_cpu_level(void)
{
#ifdef __x86_64__
    /* These also ask whether the operating system saves the wider registers. */
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2") &&
        __builtin_cpu_supports("popcnt"))
        return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
                       __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")
                   ? O3L_CPU_AVX512
                   : O3L_CPU_AVX2;
#endif
    return O3L_CPU_BASELINE;
}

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

static int default_thread_count(void)
{
    const char *text = getenv("OPEN3DLIKE_NUM_THREADS");
    if (!text || !*text) {
        int cpus = platform_cpu_count();
        return -(cpus < 1 ? 1 : cpus > O3L_MAX_THREADS ? O3L_MAX_THREADS : cpus);
    }
    char *end;
    long count = strtol(text, &end, 10);
    if (!*end && count >= 1 && count <= O3L_MAX_THREADS)
        return (int)count;
    (void)snprintf(problem, sizeof problem,
                   "OPEN3DLIKE_NUM_THREADS must be a whole number from 1 to %d, got '%.40s'",
                   O3L_MAX_THREADS, text);
    return 1;
}

static void read_settings(void)
{
    int detected = detect_cpu_level(), cap = level_cap();
    cpu_level = detected < cap ? detected : cap;
    thread_count = default_thread_count();
}

static void ensure_settings(void)
{
    if (!thread_count)
        platform_run_once(&once, read_settings);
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

int o3l_set_num_threads(int32_t count)
{
    ensure_settings();
    if (count < 1 || count > O3L_MAX_THREADS)
        return error_set(O3L_BAD_VALUE, "the thread count must be from 1 to %d, got %d",
                         O3L_MAX_THREADS, count);
    thread_count = count;
    return O3L_OK;
}
