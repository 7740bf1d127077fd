/* Calls from C: the embedder whose arrays are the caller's buffers, or else plain memory. */
#include "call/call.h"
#include "call/memory.h"
#include "check/predict.h"
#include "platform/platform.h"

struct o3l_results {
    struct frame frame;
    o3l_buffer_source source;
    o3l_watcher watcher;
    void *context;
};

/* An op can only cut the first axis, and cannot where the contract fixes its length. */
static bool is_final(const struct frame *frame, const struct product *product)
{
    if (!product->array.rank)
        return true;
    struct prediction shape;
    predict_shape(frame, &frame->schema->results[product->result].rule, &shape);
    return shape.rank > 0 && shape.lengths[0] == product->shape[0];
}

static bool allocate(void *context, struct product *product)
{
    const o3l_results *call = context;
    o3l_array *array = &product->array;
    if (call->source)
        array->data =
            call->source(call->context, product->result, array, is_final(&call->frame, product));
    return array->data || plain_allocate(context, product);
}

static bool shrink(void *context, struct product *product)
{
    return !product->owner || plain_shrink(context, product);
}

static int watch(void *context, int64_t done, int64_t total)
{
    const o3l_results *results = context;
    return results->watcher && results->watcher(results->context, done, total);
}

int o3l_run(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
            o3l_watcher watcher, void *context, o3l_results **results)
{
    return o3l_run_into(op, args, arg_count, NULL, watcher, context, results);
}

int o3l_run_into(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
                 o3l_buffer_source source, o3l_watcher watcher, void *context,
                 o3l_results **results)
{
    static const struct embedder embedder = {allocate, shrink, platform_free, watch};
    if (!op)
        return error_set(O3L_BAD_TYPE, "there is no such op");
    o3l_results *call = platform_allocate(sizeof *call);
    if (!call)
        return error_set(O3L_NO_MEMORY, "%s: out of memory", op->name);
    call->source = source;
    call->watcher = watcher;
    call->context = context;
    frame_start(&call->frame, op, &embedder, call);
    int status = frame_set_arguments(&call->frame, args, arg_count);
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
