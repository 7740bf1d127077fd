/* Uses each service and each kind of value of ABI version 1. */
#include <open3dlike/op.h>
#include <stdlib.h>
#include <string.h>

static int dtypes_seen(o3l_call *call)
{
    for (int32_t i = 0; i < 2; i++) {
        o3l_value seen = {.kind = O3L_KIND_INT, .integer = call->args[i]->array->dtype};
        if (o3l_emit(call, i, &seen) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static const o3l_op dtypes_seen_op = {
    .signature = "v1::dtypes_seen(Tensor with_rule, Tensor bare) -> (int first, int second)",
    .contract = "with_rule: any[...]",
    .run = dtypes_seen,
};

static int keep(o3l_call *call)
{
    const o3l_array *x = call->args[0]->array;
    int64_t mark = o3l_mark(call), count = 0;
    double *kept = o3l_scratch(call, x->size, sizeof *kept);
    o3l_array *y = o3l_output_1d(call, 0, O3L_F64, x->size);
    if (!kept || !y || o3l_progress(call, 1, 2) != O3L_OK)
        return O3L_FAILED;
    for (const double *value = x->data, *end = value + x->size; value < end; value++)
        if (call->args[1]->choice ? *value < 0 : *value > 0)
            kept[count++] = *value;
    memcpy(y->data, kept, (size_t)count * sizeof *kept);
    o3l_release(call, mark);
    return count ? o3l_shrink(call, y, count) : o3l_fail(call, O3L_BAD_VALUE, "x has none");
}

static const o3l_op keep_op = {
    .signature = "v1::keep(Tensor x, str sign='plus') -> Tensor y",
    .contract = "x: f64[N]; sign: 'plus' | 'minus'; -> y: f64[_]",
    .run = keep,
};

static int remember(o3l_call *call)
{
    int64_t *sum = calloc(1, sizeof *sum);
    if (!sum)
        return O3L_NO_MEMORY;
    for (int64_t i = 0; i < call->args[0]->length; i++)
        *sum += call->args[0]->items[i]->integer;
    return o3l_emit_handle(call, 0, sum, free);
}

static const o3l_op remember_op = {
    .signature = "v1::remember(int[] terms) -> Handle(Sum)",
    .run = remember,
};

static int recall(o3l_call *call)
{
    o3l_value sum = {.kind = O3L_KIND_INT, .integer = *(const int64_t *)call->args[0]->handle};
    return o3l_emit(call, 0, &sum);
}

static const o3l_op recall_op = {.signature = "v1::recall(Handle(Sum) sum) -> int", .run = recall};

O3L_LIBRARY(&dtypes_seen_op, &keep_op, &remember_op, &recall_op)
