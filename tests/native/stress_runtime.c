/* The runtime under a sanitizer, from C: each of its allocations fails in turn, threads fail to
 * start, and many callers share the pool. argv[1] is examples/scale.c, built.
 * Link with --wrap for the four functions below. */
#include <open3dlike/runtime.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>

#define DEMAND(condition)                                                                          \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "line %d: %s\n", __LINE__, o3l_last_error()), abort()))

static atomic_long allocations_to_spare = -1, threads_to_spare = 1000;
static const o3l_schema *scale;

static bool may_allocate(void)
{
    return allocations_to_spare-- != 0;
}

void *__real_malloc(size_t), *__real_calloc(size_t, size_t);
int __real_posix_memalign(void **, size_t, size_t);
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

void *__wrap_malloc(size_t bytes)
{
    return may_allocate() ? __real_malloc(bytes) : NULL;
}

void *__wrap_calloc(size_t count, size_t bytes)
{
    return may_allocate() ? __real_calloc(count, bytes) : NULL;
}

int __wrap_posix_memalign(void **memory, size_t alignment, size_t bytes)
{
    return may_allocate() ? __real_posix_memalign(memory, alignment, bytes) : 1;
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *),
                          void *argument)
{
    return threads_to_spare-- > 0 ? __real_pthread_create(thread, how, run, argument) : 1;
}

enum { COUNT = 200000, CALLERS = 8, CALLS = 12 };
static float values[2 * COUNT];

/* With a strided float32 argument, so that the runtime converts, scans and shares out work. */
static int call_scale(const o3l_schema *op)
{
    o3l_array x = {values, &(int64_t){COUNT}, &(int64_t){2}, 0, 1, O3L_F32, O3L_DEVICE_CPU, 0};
    const o3l_value *argument = &(o3l_value){.kind = O3L_KIND_ARRAY, .array = &x};
    o3l_results *results = NULL;
    int status = o3l_run(op, &argument, 1, NULL, NULL, &results);
    for (int64_t i = 0; status == O3L_OK && i < COUNT; i += 997)
        DEMAND(((const double *)o3l_result(results, 0)->array->data)[i] == 4.0 * (double)i);
    o3l_free_results(results);
    return status;
}

static int fail_each_allocation(const char *path)
{
    for (int doomed = 0;; doomed++) {
        allocations_to_spare = doomed;
        o3l_module *module = NULL;
        int status = o3l_open(path, &module);
        if (status == O3L_OK) {
            free(o3l_describe(o3l_op_at(module, 0)));
            status = call_scale(o3l_op_at(module, 0));
        }
        o3l_close(module);
        DEMAND(status == O3L_OK || status == O3L_NO_MEMORY);
        if (atomic_exchange(&allocations_to_spare, -1) >= 0) {
            DEMAND(status == O3L_OK);
            return doomed;
        }
    }
}

static void *keep_calling(void *unused)
{
    for (int i = 0; i < CALLS; i++)
        DEMAND(o3l_set_num_threads(1 + i % 5) == O3L_OK && call_scale(scale) == O3L_OK);
    return unused;
}

int main(int argc, char **argv)
{
    for (int i = 0; i < 2 * COUNT; i++)
        values[i] = (float)i;
    o3l_module *module;
    DEMAND(argc == 2 && o3l_open(argv[1], &module) == O3L_OK && o3l_set_num_threads(4) == O3L_OK);
    scale = o3l_op_at(module, 0);
    for (long started = 0; started < 2; started++) {
        threads_to_spare = started;
        DEMAND(call_scale(scale) == O3L_OK && threads_to_spare < 0);
    }
    threads_to_spare = 1000;
    printf("%d allocations failed in turn\n", fail_each_allocation(argv[1]));

    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        DEMAND(pthread_create(&callers[i], NULL, keep_calling, NULL) == 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    o3l_close(module);
    return 0;
}
