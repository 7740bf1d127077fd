/* Ops with faults that the runtime does not see, for open3dlike.testing to find. */
#include <open3dlike/op.h>

static int return_one(o3l_call *call, int64_t value)
{
    o3l_array *out = o3l_output_1d(call, 0, O3L_I64, 1);
    if (out)
        *(int64_t *)out->data = value;
    return out ? O3L_OK : O3L_FAILED;
}

static int off_by_one(o3l_call *call)
{
    return return_one(call, call->args[0]->array->size);
}

static int scribble(o3l_call *call)
{
    const o3l_array *x = call->args[0]->array;
    if (x->size)
        *(unsigned char *)x->data += 1;
    return return_one(call, 0);
}

static int tell_the_time(o3l_call *call)
{
    static int64_t calls;
    return return_one(call, calls++);
}

static const o3l_op ops[] = {
    {"off_by_one(Tensor x) -> Tensor", "x: f32[N]; -> out: i64[1] in [0, N)", .run = off_by_one},
    {"scribble(Tensor x) -> Tensor", "x: f32[N]; require N > 0", .run = scribble},
    {"tell_the_time(Tensor x) -> Tensor", .run = tell_the_time},
};

O3L_LIBRARY(ops, ops + 1, ops + 2)
