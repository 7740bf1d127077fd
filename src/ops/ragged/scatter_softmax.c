/* The ops behind the stand-in for torch_scatter's scatter_softmax. */
#include "scatter.h"
#include "softmax.h"

O3L_NAMES(scatter_softmax, (values, index, size), (out));
O3L_NAMES(scatter_softmax_grad, (out_gradient, softmax, index, size), (out));
O3L_NAMES(scatter_softmax_grad_grad, (outer_gradient, out_gradient, softmax, index, size), (out));

enum { VALUES_PER_TASK = 1 << 17, MEMBER_COST = 16 };

static int for_each_softmax(o3l_call *call, softmax_task *task, struct softmax softmax,
                            const o3l_array *out, const o3l_array *index, int64_t size)
{
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    softmax.out = out->data;
    softmax.channels = out->size / index->size;
    if (groups_of_index(call, &softmax.segments, index, size) != O3L_OK)
        return O3L_FAILED;
    int64_t grain = VALUES_PER_TASK / (softmax.channels + MEMBER_COST) + 1;
    return for_each_segment(call, &softmax.segments, grain, task, &softmax);
}

static int scatter_softmax(o3l_call *call)
{
    struct scatter_softmax_args args = scatter_softmax_args(call);
    const o3l_array *x = args.values->array;
    o3l_array *out =
        o3l_output(call, O3L_RESULT(scatter_softmax, out), x->dtype, x->rank, x->shape);
    return for_each_softmax(call, PICK_VARIANT(softmax_of_segments, call, x->dtype),
                            (struct softmax){.x = x->data}, out, args.index->array,
                            args.size->integer);
}

static int scatter_softmax_grad(o3l_call *call)
{
    struct scatter_softmax_grad_args args = scatter_softmax_grad_args(call);
    const o3l_array *y = args.softmax->array;
    o3l_array *out =
        o3l_output(call, O3L_RESULT(scatter_softmax_grad, out), y->dtype, y->rank, y->shape);
    struct softmax softmax = {.y = y->data, .g = args.out_gradient->array->data};
    return for_each_softmax(call, PICK_VARIANT(softmax_gradient_of_segments, call, y->dtype),
                            softmax, out, args.index->array, args.size->integer);
}

static int scatter_softmax_grad_grad(o3l_call *call)
{
    struct scatter_softmax_grad_grad_args args = scatter_softmax_grad_grad_args(call);
    const o3l_array *y = args.softmax->array;
    o3l_array *out =
        o3l_output(call, O3L_RESULT(scatter_softmax_grad_grad, out), y->dtype, y->rank, y->shape);
    struct softmax softmax = {
        .y = y->data, .g = args.out_gradient->array->data, .h = args.outer_gradient->array->data};
    return for_each_softmax(call, PICK_VARIANT(softmax_gradient_of_segments, call, y->dtype),
                            softmax, out, args.index->array, args.size->integer);
}

#define SOFTMAX_CONTRACT                                                                           \
    "index: i32 | i64 [V] in [0, size)\n"                                                          \
    "size: in [0, 2147483648)\n"                                                                   \
    "require V < 2147483648\n"                                                                     \
    "-> out: T[V, ...]\n"                                                                          \
    "internal\n"
#define INDEX_DOC                                                                                  \
    "@param index The segment of each row, in any order.\n"                                        \
    "@param size How many segments there are.\n"

const o3l_op scatter_softmax_op = {
    .signature = "open3dlike::scatter_softmax(Tensor values, Tensor index, int size) -> Tensor",
    .contract = "T: f32 | f64\n"
                "values: T[V, ...]\n" SOFTMAX_CONTRACT
                "gradient values: scatter_softmax_grad(out_gradient=grad(out), softmax=out)\n",
    .doc = "The softmax of the rows that have the same index, channel by channel.\n"
           "@param values A row of any shape for each member.\n" INDEX_DOC
           "@return out The weight of each value in its segment.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.scatter_softmax([7.0, 1.0, 7.0], [0, 1, 0], 2)\n"
           "array([0.5, 1. , 0.5])\n",
    .run = scatter_softmax,
    .names = scatter_softmax_names,
};

const o3l_op scatter_softmax_grad_op = {
    .signature = "open3dlike::scatter_softmax_grad(Tensor out_gradient, Tensor softmax, Tensor "
                 "index, int size) -> Tensor",
    .contract = "T: f32 | f64\n"
                "out_gradient: T[V, ...]\n"
                "softmax: T[V, ...]\n" SOFTMAX_CONTRACT
                "gradient out_gradient: scatter_softmax_grad(out_gradient=grad(out))\n"
                "gradient softmax: scatter_softmax_grad_grad(outer_gradient=grad(out))\n",
    .doc = "The gradient of scatter_softmax.\n"
           "@param out_gradient The gradient of its result.\n"
           "@param softmax Its result.\n" INDEX_DOC "@return out The gradient of its values.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.scatter_softmax_grad([1.0, 0.0], [0.5, 0.5], [0, 0], 1)\n"
           "array([ 0.25, -0.25])\n",
    .run = scatter_softmax_grad,
    .names = scatter_softmax_grad_names,
};

const o3l_op scatter_softmax_grad_grad_op = {
    .signature = "open3dlike::scatter_softmax_grad_grad(Tensor outer_gradient, Tensor "
                 "out_gradient, Tensor softmax, Tensor index, int size) -> Tensor",
    .contract = "T: f32 | f64\n"
                "outer_gradient: T[V, ...]\n"
                "out_gradient: T[V, ...]\n"
                "softmax: T[V, ...]\n" SOFTMAX_CONTRACT,
    .doc = "The gradient of scatter_softmax_grad with respect to its softmax.\n"
           "@param outer_gradient The gradient of its result.\n"
           "@param out_gradient As it was given to that op.\n"
           "@param softmax As it was given to that op.\n" INDEX_DOC
           "@return out The gradient of the softmax.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.scatter_softmax_grad_grad([0.0, 1.0], [1.0, 0.0], [0.5, 0.5], [0, "
           "0], 1)\n"
           "array([-0.5, -0.5])\n",
    .run = scatter_softmax_grad_grad,
    .names = scatter_softmax_grad_grad_names,
};
