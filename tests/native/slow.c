/* An op that takes a tenth of a second on any machine, and says nothing of its progress. */
#include "nap.h"

#include <open3dlike/op.h>

static int take_time(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call, (void)context, (void)begin, (void)end;
    nap();
    return O3L_OK;
}

static int crawl(o3l_call *call)
{
    return o3l_parallel_for(call, 100, 1, take_time, NULL);
}

static const o3l_op crawl_op = {.signature = "crawl() -> ()", .run = crawl};

O3L_LIBRARY(&crawl_op)
