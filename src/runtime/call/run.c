/* Calls from C: the embedder whose arrays are plain memory. */
#include "call/call.h"
#include "platform/platform.h"

struct o3l_results {
    struct frame frame;
    o3l_watcher watcher;
    void *context;
};

static bool allocate(void *context, struct product *product)
{
    (void)context;
    o3l_array *array = &product->array;
    array->data = platform_allocate((size_t)(array->size * o3l_item_bytes(array->dtype)));
    product->owner = array->data;
    return array->data != NULL;
}

static bool shrink(void *context, struct product *product)
{
    (void)context;
    o3l_array *array = &product->array;
    void *moved =
        platform_shrink(array->data, (size_t)(array->size * o3l_item_bytes(array->dtype)));
    if (moved)
        product->owner = array->data = moved;
    return moved != NULL;
}

static int watch(void *context, int64_t done, int64_t total)
{
    const o3l_results *results = context;
    return results->watcher && results->watcher(results->context, done, total);
}

int o3l_run(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
            o3l_watcher watcher, void *context, o3l_results **results)
{
    static const struct embedder embedder = {allocate, shrink, platform_free, watch};
    if (!op)
        return error_set(O3L_BAD_TYPE, "there is no such op");
    if (arg_count > op->argument_count)
        return error_set(O3L_BAD_TYPE, "%s: takes %d arguments, got %d", op->name,
                         op->argument_count, arg_count);
    o3l_results *call = platform_allocate(sizeof *call);
    if (!call)
        return error_set(O3L_NO_MEMORY, "%s: out of memory", op->name);
    call->watcher = watcher;
    call->context = context;
    frame_start(&call->frame, op, &embedder, call);
    int status = O3L_OK;
    for (int i = 0; status == O3L_OK && i < op->argument_count; i++)
        status = frame_set_argument(&call->frame, i, i < arg_count ? args[i] : NULL);
    if (status == O3L_OK)
        status = frame_run(&call->frame);
    if (status == O3L_OK) {
        *results = call;
        return O3L_OK;
    }
    error_set(status, "%s", call->frame.message);
    o3l_free_results(call);
    return status;
}

const o3l_value *o3l_result(const o3l_results *results, int32_t index)
{
    const struct frame *frame = &results->frame;
    return index >= 0 && index < frame->schema->result_count ? frame->results[index] : NULL;
}

void o3l_free_results(o3l_results *results)
{
    if (results)
        frame_finish(&results->frame);
    platform_free(results);
}
