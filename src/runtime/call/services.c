#include "call/services.h"

#include <inttypes.h>

#include "call/memory.h"
#include "call/parallel.h"
#include "call/results.h"

static void *service_scratch(o3l_call *call, int64_t count, int64_t item_bytes)
{
    int64_t bytes;
    void *piece = NULL;
    if (count >= 0 && item_bytes >= 0 && !__builtin_mul_overflow(count, item_bytes, &bytes) &&
        memory_could_hold(call, bytes))
        piece = arena_take(&((struct worker *)call)->scratch, (size_t)bytes, 64);
    if (!piece)
        frame_fail(frame_of(call), O3L_NO_MEMORY,
                   "cannot allocate working memory for %" PRId64 " items of %" PRId64 " bytes",
                   count, item_bytes);
    return piece;
}

static int service_could_hold(o3l_call *call, int64_t bytes)
{
    return memory_could_hold(call, bytes);
}

static int64_t service_mark(o3l_call *call)
{
    return arena_mark(&((struct worker *)call)->scratch);
}

static void service_release(o3l_call *call, int64_t mark)
{
    arena_release(&((struct worker *)call)->scratch, mark);
}

static int service_fail(o3l_call *call, int32_t kind, const char *message)
{
    return frame_fail(frame_of(call), kind > O3L_OK && kind <= O3L_NO_MEMORY ? kind : O3L_FAILED,
                      "%s", message);
}

const o3l_host host_services = {
    .output = service_output,
    .shrink = service_shrink,
    .emit = service_emit,
    .emit_handle = service_emit_handle,
    .scratch = service_scratch,
    .mark = service_mark,
    .release = service_release,
    .parallel_for = service_parallel_for,
    .progress = service_progress,
    .fail = service_fail,
    .could_hold = service_could_hold,
};
