/* Offers the ops of another library, and stands between them and the host to make one service fail:
 * an allocation, a check for cancellation, or the start of a parallel piece. Each place in the
 * ops' code that asks for one is a site, numbered in the order of first visits. It also counts the
 * polls of the latest call, and can offer the ops a lower SIMD level. */
#include <open3dlike/op.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { MOST_OPS = 128, MOST_SITES = 512, MOST_STAGES = 4096 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t sites[MOST_SITES];
static int site_count, doomed_site = -1, visits_to_spare, failure;

/* A negative site makes nothing fail. */
O3L_EXPORT void doom(int site, int spared_visits)
{
    doomed_site = site;
    visits_to_spare = spared_visits;
    site_count = failure = 0;
}

O3L_EXPORT int sites_seen(void)
{
    return site_count;
}

/* The kind of the failure that was injected, or 0. */
O3L_EXPORT int injected(void)
{
    return failure;
}

/* Stage 0 is all that runs outside parallel loops. Each outermost loop is a further stage. */
static _Atomic int64_t polls[MOST_STAGES], pieces[MOST_STAGES];
static int stage_count;

O3L_EXPORT int stages_seen(void)
{
    return stage_count;
}

O3L_EXPORT int64_t polls_in(int stage)
{
    return polls[stage];
}

O3L_EXPORT int64_t pieces_in(int stage)
{
    return pieces[stage];
}

static int start_stage(void)
{
    if (stage_count < MOST_STAGES) {
        polls[stage_count] = pieces[stage_count] = 0;
        stage_count++;
    }
    return stage_count - 1;
}

static int32_t highest_level = O3L_CPU_AVX512;

O3L_EXPORT void cap_level(int32_t level)
{
    highest_level = level;
}

struct proxy {
    o3l_call call;
    o3l_call *real;
    int stage;
};

#define REAL(call) (((struct proxy *)(call))->real)
#define STAGE(call) (((struct proxy *)(call))->stage)
#define HERE ((uintptr_t)__builtin_return_address(0))

static bool strikes(o3l_call *call, uintptr_t place, int kind)
{
    pthread_mutex_lock(&lock);
    int site = 0;
    while (site < site_count && sites[site] != place)
        site++;
    if (site == site_count && site < MOST_SITES)
        sites[site_count++] = place;
    bool now = site == doomed_site && visits_to_spare-- == 0;
    failure = now ? kind : failure;
    pthread_mutex_unlock(&lock);
    if (now)
        o3l_fail(REAL(call), kind, "sabotaged");
    return now;
}

static o3l_array *output(o3l_call *call, int32_t result, o3l_dtype dtype, int32_t rank,
                         const int64_t *shape)
{
    return strikes(call, HERE + (uintptr_t)result, O3L_NO_MEMORY)
               ? NULL
               : o3l_output(REAL(call), result, dtype, rank, shape);
}

static int shrink(o3l_call *call, o3l_array *array, int64_t rows)
{
    return strikes(call, HERE, O3L_NO_MEMORY) || o3l_shrink(REAL(call), array, rows);
}

static int emit(o3l_call *call, int32_t result, const o3l_value *value)
{
    return strikes(call, HERE, O3L_NO_MEMORY) || o3l_emit(REAL(call), result, value);
}

static int emit_handle(o3l_call *call, int32_t result, void *state, void (*destroy)(void *))
{
    return o3l_emit_handle(REAL(call), result, state, destroy) ||
           strikes(call, HERE, O3L_NO_MEMORY);
}

static void *scratch(o3l_call *call, int64_t count, int64_t item_bytes)
{
    return strikes(call, HERE, O3L_NO_MEMORY) ? NULL : o3l_scratch(REAL(call), count, item_bytes);
}

static int64_t mark(o3l_call *call)
{
    return o3l_mark(REAL(call));
}

static void release(o3l_call *call, int64_t to)
{
    o3l_release(REAL(call), to);
}

static int could_hold(o3l_call *call, int64_t bytes)
{
    return o3l_could_hold(REAL(call), bytes);
}

static int progress(o3l_call *call, int64_t done, int64_t total)
{
    polls[STAGE(call)]++;
    return strikes(call, HERE, O3L_FAILED) || o3l_progress(REAL(call), done, total);
}

static int fail(o3l_call *call, int32_t kind, const char *message)
{
    return o3l_fail(REAL(call), kind, "%s", message);
}

static int parallel_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task, void *context);

static struct proxy proxy_of(o3l_call *real, int stage)
{
    static const o3l_host host = {output,  shrink,       emit,     emit_handle, scratch,   mark,
                                  release, parallel_for, progress, fail,        could_hold};
    struct proxy proxy = {*real, real, stage};
    proxy.call.host = &host;
    if (proxy.call.cpu_level > highest_level)
        proxy.call.cpu_level = highest_level;
    return proxy;
}

struct loop {
    o3l_task task;
    void *context;
    int stage;
};

static int run_piece(o3l_call *real, void *context, int64_t begin, int64_t end)
{
    const struct loop *loop = context;
    struct proxy proxy = proxy_of(real, loop->stage);
    pieces[loop->stage]++;
    return strikes(&proxy.call, (uintptr_t)loop->task, O3L_FAILED) ||
           loop->task(&proxy.call, loop->context, begin, end);
}

static int parallel_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task, void *context)
{
    struct loop loop = {task, context, STAGE(call) ? STAGE(call) : start_stage()};
    return o3l_parallel_for(REAL(call), count, grain, run_piece, &loop);
}

static void *race_target;
static const void *race_source;
static size_t race_bytes;

/* The next op finds these bytes changed after its checks, as another thread could arrange. */
O3L_EXPORT void overwrite_after_checks(void *target, const void *source, size_t bytes)
{
    race_target = target;
    race_source = source;
    race_bytes = bytes;
}

static void win_race(void)
{
    if (race_bytes)
        memcpy(race_target, race_source, race_bytes);
    race_bytes = 0;
}

static const o3l_library *victim;

/* An op is not told which it is, so each needs a function of its own, named by its octal number. */
// clang-format off
#define EIGHT(each, a) each(a##0) each(a##1) each(a##2) each(a##3) \
                       each(a##4) each(a##5) each(a##6) each(a##7)
#define SIXTY_FOUR(each, a) EIGHT(each, a##0) EIGHT(each, a##1) EIGHT(each, a##2) EIGHT(each, a##3) \
                            EIGHT(each, a##4) EIGHT(each, a##5) EIGHT(each, a##6) EIGHT(each, a##7)
// clang-format on
#define DEFINE(number)                                                                             \
    static int run_##number(o3l_call *real)                                                        \
    {                                                                                              \
        win_race();                                                                                \
        stage_count = 0;                                                                           \
        struct proxy proxy = proxy_of(real, start_stage());                                        \
        return victim->ops[number]->run(&proxy.call);                                              \
    }
#define NAME(number) run_##number,
SIXTY_FOUR(DEFINE, 00)
SIXTY_FOUR(DEFINE, 01)

O3L_EXPORT const o3l_library *o3l_get_library(void)
{
    static int (*const runs[MOST_OPS])(o3l_call *) = {SIXTY_FOUR(NAME, 00) SIXTY_FOUR(NAME, 01)};
    static o3l_op ops[MOST_OPS];
    static const o3l_op *pointers[MOST_OPS];
    static o3l_library table;
    for (int i = 0; i < victim->op_count && i < MOST_OPS; i++) {
        ops[i] = *victim->ops[i];
        ops[i].run = runs[i];
        pointers[i] = &ops[i];
    }
    table = (o3l_library){O3L_ABI_VERSION, victim->op_count, pointers, NULL};
    return victim->op_count <= MOST_OPS ? &table : NULL;
}

/* Call this before the library is loaded. */
O3L_EXPORT void aim_at(const o3l_library *(*get_library)(void))
{
    victim = get_library();
}
