#include "call/call.h"

#include <stdlib.h>
#include <string.h>

#include "call/results.h"
#include "call/services.h"
#include "check/validate.h"

void frame_start(struct frame *frame, const o3l_schema *schema, const struct embedder *embedder,
                 void *context)
{
    /* Field by field: clearing the whole frame would cost more than a tiny call does. */
    frame->caller.call = (o3l_call){.host = &host_services,
                                    .args = frame->arg_pointers,
                                    .arg_count = schema->argument_count,
                                    .cpu_level = o3l_cpu_level(),
                                    .worker_count = o3l_get_num_threads()};
    frame->caller.frame = frame;
    frame->caller.scratch = (struct arena){0};
    frame->caller.in_task = false;
    frame->helpers = NULL;
    frame->schema = schema;
    frame->name = schema->name;
    frame->embedder = embedder;
    frame->context = context;
    arena_start_in(&frame->memory, frame->first_memory, sizeof frame->first_memory);
    for (int i = 0; i < schema->argument_count; i++)
        frame->arg_pointers[i] = &frame->args[i];
    frame->last_product = NULL;
    frame->output_bytes = 0;
    frame->known_sizes = 0;
    frame->symbols = NULL;
    frame->item = 0;
    frame->has_empty_lists = false;
    memset(frame->types, 0, sizeof frame->types);
    frame->next_watch = 0;
    atomic_init(&frame->done, 0);
    atomic_init(&frame->total, 0);
    atomic_init(&frame->status, O3L_OK);
}

int frame_run(struct frame *frame)
{
    if (validate_arguments(frame) == O3L_OK) {
        int status = frame->schema->op->run(&frame->caller.call);
        if (status != O3L_OK)
            frame_fail(frame, status >= O3L_FAILED && status <= O3L_NO_MEMORY ? status : O3L_FAILED,
                       "failed with status %d and no message", status);
        if (frame->status == O3L_OK)
            collect_results(frame);
    }
    arena_free(&frame->caller.scratch);
    for (int i = 1; frame->helpers && i < frame->caller.call.worker_count; i++)
        arena_free(&frame->helpers[i - 1].scratch);
    return frame->status;
}

void handle_free(struct handle *handle)
{
    if (handle->destroy)
        handle->destroy(handle->state);
    free(handle);
}

void frame_finish(struct frame *frame)
{
    for (struct product *product = frame->last_product; product; product = product->earlier)
        if (product->owner && product->value.kind == O3L_KIND_HANDLE)
            handle_free(product->owner);
        else if (product->owner)
            frame->embedder->release(product->owner);
    arena_free(&frame->memory);
}
