/* An op that takes a tenth of a second on any machine, and says nothing of its progress. */
#define _POSIX_C_SOURCE 200809L
#include <open3dlike/op.h>
#include <time.h>

static int nap(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call, (void)context, (void)begin, (void)end;
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    return O3L_OK;
}

static int crawl(o3l_call *call)
{
    return o3l_parallel_for(call, 100, 1, nap, NULL);
}

static const o3l_op crawl_op = {.signature = "crawl() -> ()", .run = crawl};

O3L_LIBRARY(&crawl_op)
