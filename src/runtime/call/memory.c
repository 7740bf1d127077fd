#include "call/memory.h"

#include "check/frame.h"
#include "platform/platform.h"

enum { ALWAYS_FITS = 64 << 20 };

bool memory_could_hold(const o3l_call *call, int64_t bytes)
{
    static _Atomic int64_t limit;
    if (bytes < ALWAYS_FITS)
        return true;
    if (!limit)
        limit = platform_memory_bytes();
    const struct worker *worker = (const struct worker *)call;
    return bytes <= limit - worker->frame->output_bytes - arena_mark(&worker->scratch);
}
