#ifndef CALL_RESULTS_H
#define CALL_RESULTS_H

#include "check/frame.h"

o3l_array *service_output(o3l_call *call, int32_t result, o3l_dtype dtype, int32_t rank,
                          const int64_t *shape);
int service_shrink(o3l_call *call, o3l_array *output, int64_t rows);
int service_emit(o3l_call *call, int32_t result, const o3l_value *value);
int service_emit_handle(o3l_call *call, int32_t result, void *state, void (*destroy)(void *));
/* Fills frame->results after the run, and holds them to the contract. */
int collect_results(struct frame *frame);

#endif
