#include "call/trace.h"

static struct {
    struct traced_loop *loops;
    int64_t capacity, count;
} trace;

int64_t o3l_trace_loops(struct traced_loop *loops, int64_t capacity)
{
    int64_t count = trace.count;
    trace.loops = loops;
    trace.capacity = capacity;
    trace.count = 0;
    return count;
}

struct traced_loop *trace_next_loop(void)
{
    return trace.loops && trace.count++ < trace.capacity ? &trace.loops[trace.count - 1] : NULL;
}
