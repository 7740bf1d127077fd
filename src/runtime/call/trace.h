/* Times each piece of each parallel loop, which predicts how a call scales on cores that the
 * machine does not have. For benchmarks/serial_share.py; it is no part of the public interface. */
#ifndef TRACE_H
#define TRACE_H

#include <open3dlike/op.h>

/* In nanoseconds of the thread's own time. */
struct traced_loop {
    o3l_task task;
    int64_t start, end, pieces, longest_piece;
};

/* Until the next call of this, the outermost loops run on their calling thread and are recorded in
 * `loops`; NULL ends that. Returns how many ran since the call before. Only one thread may call ops
 * meanwhile. */
O3L_EXPORT int64_t o3l_trace_loops(struct traced_loop *loops, int64_t capacity);

/* The record for a loop that starts now. NULL if none is wanted. */
struct traced_loop *trace_next_loop(void);

#endif
