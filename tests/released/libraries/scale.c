/* A complete op library: open3dlike.build_library("scale.c").scale([1, 2]) */
#include <open3dlike/op.h>

static int scale_piece(o3l_call *call, void *output, int64_t begin, int64_t end)
{
    const double *x = call->args[0]->array->data;
    double by = call->args[1]->real, *y = output;
    for (int64_t i = begin; i < end; i++)
        y[i] = by * x[i];
    return O3L_OK;
}

static int scale(o3l_call *call)
{
    const o3l_array *x = call->args[0]->array;
    o3l_array *y = o3l_output(call, 0, O3L_F64, x->rank, x->shape);
    return y ? o3l_parallel_for(call, x->size, 65536, scale_piece, y->data) : O3L_FAILED;
}

static const o3l_op scale_op = {
    .signature = "demo::scale(Tensor x, float by=2.0) -> Tensor y",
    .contract = "x: f64[...] finite; by: finite; -> y: f64[...]",
    .doc = "Multiply an array by a number.\n"
           "@param by The factor.\n"
           "@example\n"
           ">>> scale([1, 2], by=10)\n"
           "array([10., 20.])",
    .run = scale,
};

O3L_LIBRARY(&scale_op)
