/* One call, from its arguments to its results. The extension and o3l_run both do this:
 *
 *     frame_start; fill frame.args; frame_run; read frame.results; frame_finish
 */
#ifndef RUNTIME_CALL_H
#define RUNTIME_CALL_H

#include "check/arguments.h"

void frame_start(struct frame *frame, const o3l_schema *schema, const struct embedder *embedder,
                 void *context);
/* Validates, runs the op and checks its results. On failure frame->message says why. */
int frame_run(struct frame *frame);
void frame_finish(struct frame *frame);

void handle_free(struct handle *handle);

#endif
