#ifndef CALL_PARALLEL_H
#define CALL_PARALLEL_H

#include "check/frame.h"

int service_parallel_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task,
                         void *context);
int service_progress(o3l_call *call, int64_t done, int64_t total);

#endif
