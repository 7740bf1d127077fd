/* The host's side of op.h. */
#ifndef SERVICES_H
#define SERVICES_H

#include "frame.h"

extern const o3l_host host_services;

/* services.c. Whether the machine has this much on top of what the call holds. The system would
 * promise more, and then kill the process that touched it. */
bool memory_could_hold(const o3l_call *call, int64_t bytes);

/* results.c */
o3l_array *service_output(o3l_call *call, int32_t result, o3l_dtype dtype, int32_t rank,
                          const int64_t *shape);
int service_shrink(o3l_call *call, o3l_array *output, int64_t rows);
int service_emit(o3l_call *call, int32_t result, const o3l_value *value);
int service_emit_handle(o3l_call *call, int32_t result, void *state, void (*destroy)(void *));
/* Fills frame->results after the run, and holds them to the contract. */
int collect_results(struct frame *frame);

/* parallel.c */
int service_parallel_for(o3l_call *call, int64_t count, int64_t grain, o3l_task task,
                         void *context);
int service_progress(o3l_call *call, int64_t done, int64_t total);

#endif
