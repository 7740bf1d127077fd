/* Ops for the PyTorch tests: one tells its thread count, and one has a handle and a gradient. */
#include <open3dlike/op.h>
#include <stdlib.h>

static int workers(o3l_call *call)
{
    return o3l_emit(call, 0, &(o3l_value){.kind = O3L_KIND_INT, .integer = call->worker_count});
}

static int make_ruler(o3l_call *call)
{
    int64_t *length = malloc(sizeof *length);
    if (!length)
        return o3l_fail(call, O3L_NO_MEMORY, "out of memory");
    *length = call->args[0]->array->size;
    return o3l_emit_handle(call, 0, length, free);
}

static int multiply(o3l_call *call)
{
    const o3l_array *x = call->args[0]->array;
    const o3l_value *by = call->args[1];
    int64_t factor = by->kind == O3L_KIND_INT ? by->integer : *(const int64_t *)by->handle;
    o3l_array *y = o3l_output_1d(call, 0, O3L_F64, x->size);
    for (int64_t i = 0; y && i < x->size; i++)
        ((double *)y->data)[i] = (double)factor * ((const double *)x->data)[i];
    return y ? O3L_OK : O3L_FAILED;
}

static const o3l_op ops[] = {
    {"workers(Tensor x) -> int", .run = workers},
    {"make_ruler(Tensor x) -> Handle(Ruler) ruler", "x: any[L]; -> ruler: [L]", .run = make_ruler},
    {"stretch(Tensor x, Handle(Ruler) ruler) -> Tensor",
     "x: f64[N]; ruler: [L]; -> out: f64[N]; gradient x: multiply(x=grad(out), by=L)",
     .run = multiply},
    {"multiply(Tensor x, int by) -> Tensor", "x: f64[N]; -> out: f64[N]; internal",
     .run = multiply},
};

O3L_LIBRARY(&ops[0], &ops[1], &ops[2], &ops[3])
