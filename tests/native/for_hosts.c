/* One op with each kind of shape that a host must be told of. c_host.c calls it. */
#include <open3dlike/op.h>

O3L_NAMES(pick, (x, k, weights, splits), (doubled, kept, rows, spare));

static int pick(o3l_call *call)
{
    const o3l_array *x = pick_args(call).x->array;
    o3l_array *doubled = o3l_output(call, O3L_RESULT(pick, doubled), x->dtype, x->rank, x->shape);
    o3l_array *kept = o3l_output_1d(call, O3L_RESULT(pick, kept), O3L_I64, 3);
    o3l_array *rows = o3l_output_1d(call, O3L_RESULT(pick, rows), O3L_I64, 2);
    if (!doubled || !kept || !rows || !o3l_output_1d(call, O3L_RESULT(pick, spare), x->dtype, 0))
        return O3L_FAILED;
    for (int64_t i = 0; i < x->size; i++)
        ((float *)doubled->data)[i] = 2 * ((const float *)x->data)[i];
    return o3l_shrink(call, kept, 1);
}

static const o3l_op pick_op = {
    .signature = "pick(Tensor x, int k, Tensor? weights=None, Tensor? splits=None) -> "
                 "(Tensor doubled, Tensor kept, Tensor rows, Tensor spare)",
    .contract = "T: f32 | f64; x: T[N + 1, ...K]; k: >= 1; weights: T[N] | absent\n"
                "splits: splits[B] of N\n"
                "-> doubled: T[N + 1, ...K]; -> kept: i64[*E]; -> rows: splits[B] of E\n"
                "-> spare: T[N] if given(weights) else [0]\n"
                "bound E <= N * k",
    .run = pick,
    .names = pick_names,
};

O3L_LIBRARY(&pick_op)
