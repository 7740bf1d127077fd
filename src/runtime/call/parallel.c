/* The parallel loop, progress and cancellation. */
#include "call/parallel.h"
#include "call/pool.h"
#include "call/trace.h"
#include "platform/platform.h"

enum { WATCH_NANOSECONDS = 20000000 };

struct loop {
    struct frame *frame;
    o3l_task task;
    void *context;
    int64_t count, grain, pieces;
    _Alignas(64) _Atomic int64_t next_piece;
};

/* Only the calling thread can see Ctrl-C. */
static int watch(struct frame *frame, int64_t done, int64_t total)
{
    int64_t now = platform_nanoseconds();
    if (now < frame->next_watch || frame->status != O3L_OK)
        return frame->status;
    bool first_look = !frame->next_watch;
    frame->next_watch = now + WATCH_NANOSECONDS;
    if (frame->total) { /* The op knows better than one of its loops. */
        done = frame->done;
        total = frame->total;
    }
    if (!first_look && frame->embedder->watch(frame->context, done, total))
        return frame_fail(frame, O3L_CANCELLED, "cancelled");
    return frame->status;
}

int service_progress(o3l_call *call, int64_t done, int64_t total)
{
    struct frame *frame = frame_of(call);
    if (total > 0) {
        frame->done = done;
        frame->total = total;
    }
    return call->worker == 0 ? watch(frame, 0, 0) : frame->status;
}

static void work(void *context, int number)
{
    struct loop *loop = context;
    struct frame *frame = loop->frame;
    struct worker *worker = number ? &frame->helpers[number - 1] : &frame->caller;
    bool nested = worker->in_task;
    worker->in_task = true;
    for (int64_t piece; (piece = loop->next_piece++) < loop->pieces;) {
        int64_t begin = piece * loop->grain;
        int64_t end = piece == loop->pieces - 1 ? loop->count : begin + loop->grain;
        if ((number ? frame->status : watch(frame, begin, nested ? 0 : loop->count)) != O3L_OK)
            break;
        if (loop->task(&worker->call, loop->context, begin, end) != O3L_OK)
            frame_fail(frame, O3L_FAILED, "a task failed with no message");
    }
    worker->in_task = nested;
}

static void watch_while_waiting(void *context)
{
    struct loop *loop = context;
    watch(loop->frame, (loop->pieces - 1) * loop->grain, loop->count);
}

static bool make_helpers(struct frame *frame)
{
    int count = frame->caller.call.worker_count - 1;
    frame->helpers =
        arena_take(&frame->memory, (size_t)count * sizeof(struct worker), _Alignof(struct worker));
    for (int i = 0; frame->helpers && i < count; i++) {
        frame->helpers[i] = (struct worker){.call = frame->caller.call, .frame = frame};
        frame->helpers[i].call.worker = i + 1;
    }
    return frame->helpers != NULL;
}

struct timed_task {
    o3l_task task;
    void *context;
    struct traced_loop *record;
};

static int run_timed_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct timed_task *timed = context;
    struct traced_loop *record = timed->record;
    int status = timed->task(call, timed->context, begin, end);
    int64_t now = platform_thread_nanoseconds();
    if (now - record->end > record->longest_piece)
        record->longest_piece = now - record->end;
    record->end = now;
    return status;
}

COLD static void work_traced(struct loop *loop, struct traced_loop *record)
{
    int64_t now = platform_thread_nanoseconds();
    *record = (struct traced_loop){loop->task, now, now, loop->pieces, 0};
    struct timed_task timed = {loop->task, loop->context, record};
    loop->task = run_timed_piece;
    loop->context = &timed;
    work(loop, 0);
    loop->task = timed.task;
    loop->context = timed.context;
}

int service_parallel_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task, void *context)
{
    struct frame *frame = frame_of(call);
    if (grain < 1)
        grain = 1;
    int64_t pieces = count > 0 ? (count - 1) / grain + 1 : 0;
    struct loop loop = {frame, task, context, count, grain, pieces, 0};
    int helpers = (int)(pieces < call->worker_count ? pieces : call->worker_count) - 1;
    bool alone = helpers < 1 || ((struct worker *)call)->in_task;
    struct traced_loop *record = alone ? NULL : trace_next_loop();
    if (record) {
        work_traced(&loop, record);
    } else if (alone || (!frame->helpers && !make_helpers(frame))) {
        work(&loop, call->worker);
    } else if (!pool_run(helpers, work, watch_while_waiting, &loop)) {
        frame->helpers = NULL; /* Their arenas may be half changed. */
        frame_fail(frame, O3L_FAILED, "the process forked in the middle of this call");
    }
    return frame->status;
}
