#ifndef POLLING_H
#define POLLING_H

#include <open3dlike/op.h>

/* Points that a task may look at between two checks for cancellation. */
enum { POLL_WORK = 1 << 15 };

/* Adds to a task's tally of work, and now and then looks for a cancellation. */
static inline int note_work(o3l_call *call, int64_t *tally, int64_t work)
{
    if ((*tally += work) < POLL_WORK)
        return O3L_OK;
    *tally = 0;
    return o3l_poll(call);
}

/* The same for a loop of tiny steps. */
static inline int poll_now_and_then(o3l_call *call, int64_t step)
{
    return (step + 1) % POLL_WORK ? O3L_OK : o3l_poll(call);
}

#endif
