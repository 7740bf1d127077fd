/* The interpolations of PointNet++ and PVCNN, and their gradients. */
#include <stdbool.h>

#include "blend.h"

O3L_NAMES(three_interpolate, (points, idx, weights), (out));
O3L_NAMES(three_interpolate_grad, (points, idx, weights, N), (out));
O3L_NAMES(three_interpolate_weights_grad, (points, idx, out_gradient), (out));
O3L_NAMES(trilinear_devoxelize_grad, (grad_y, coords, r), (out));
O3L_NAMES(trilinear_devoxelize_forward, (r, is_training, coords, features), (outs, inds, wgts));
O3L_NAMES(trilinear_devoxelize_backward, (grad_y, indices, weights, r), (out));

enum direction { TO_POINTS, TO_NODES };

/* Allocates the result for `values` (B, C, ...), and fills it. */
static int run_blend(o3l_call *call, int32_t result, enum direction direction,
                     const o3l_array *values, struct blend blend)
{
    int64_t shape[] = {values->shape[0], values->shape[1],
                       direction == TO_POINTS ? blend.points : blend.nodes};
    o3l_array *out = o3l_output(call, result, values->dtype, 3, shape);
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    blend.items = shape[0];
    blend.channels = shape[1];
    blend.from = values->data;
    blend.to = out->data;
    return direction == TO_POINTS
               ? PICK_VARIANT(blend_nodes, call, values->dtype)(call, &blend)
               : PICK_VARIANT(spread_to_nodes, call, values->dtype)(call, &blend);
}

static struct blend three_nodes(const o3l_array *indices, const o3l_array *weights, int64_t nodes)
{
    return (struct blend){.layout = THREE_TOGETHER,
                          .points = indices->shape[1],
                          .nodes = nodes,
                          .indices = indices->data,
                          .weights = weights->data};
}

static int three_interpolate(o3l_call *call)
{
    struct three_interpolate_args args = three_interpolate_args(call);
    const o3l_array *values = args.points->array;
    return run_blend(call, O3L_RESULT(three_interpolate, out), TO_POINTS, values,
                     three_nodes(args.idx->array, args.weights->array, values->shape[2]));
}

static int three_interpolate_grad(o3l_call *call)
{
    struct three_interpolate_grad_args args = three_interpolate_grad_args(call);
    return run_blend(call, O3L_RESULT(three_interpolate_grad, out), TO_NODES, args.points->array,
                     three_nodes(args.idx->array, args.weights->array, args.N->integer));
}

static int three_interpolate_weights_grad(o3l_call *call)
{
    struct three_interpolate_weights_grad_args args = three_interpolate_weights_grad_args(call);
    const o3l_array *values = args.points->array, *indices = args.idx->array;
    o3l_array *out = o3l_output(call, O3L_RESULT(three_interpolate_weights_grad, out),
                                values->dtype, 3, indices->shape);
    if (!out || !out->size)
        return out ? O3L_OK : O3L_FAILED;
    struct blend blend = {.layout = THREE_TOGETHER,
                          .items = values->shape[0],
                          .channels = values->shape[1],
                          .points = indices->shape[1],
                          .nodes = values->shape[2],
                          .indices = indices->data,
                          .from = values->data,
                          .to = out->data};
    return PICK_VARIANT(find_weight_gradients, call, values->dtype)(call, &blend,
                                                                    args.out_gradient->array->data);
}

static int return_corners(o3l_call *call, const o3l_array *coords, int32_t side, bool is_training)
{
    int64_t shape[] = {is_training ? coords->shape[0] : 1, 8, coords->shape[2]};
    int32_t rank = is_training ? 3 : 1;
    o3l_array *indices =
        o3l_output(call, O3L_RESULT(trilinear_devoxelize_forward, inds), O3L_I32, rank, shape);
    o3l_array *weights = o3l_output(call, O3L_RESULT(trilinear_devoxelize_forward, wgts),
                                    coords->dtype, rank, shape);
    if (!indices || !weights)
        return O3L_FAILED;
    if (is_training)
        return PICK_VARIANT(find_corners, call, coords->dtype)(call, coords, side, indices->data,
                                                               weights->data);
    memset(indices->data, 0, sizeof(int32_t));
    memset(weights->data, 0, (size_t)o3l_item_bytes(coords->dtype));
    return O3L_OK;
}

static int trilinear_devoxelize_forward(o3l_call *call)
{
    struct trilinear_devoxelize_forward_args args = trilinear_devoxelize_forward_args(call);
    int64_t side = args.r->integer;
    const o3l_array *coords = args.coords->array;
    if (return_corners(call, coords, (int32_t)side, args.is_training->integer) != O3L_OK)
        return O3L_FAILED;
    struct blend blend = {.layout = EIGHT_APART,
                          .points = coords->shape[2],
                          .nodes = side * side * side,
                          .coords = coords->data,
                          .side = (int32_t)side};
    return run_blend(call, O3L_RESULT(trilinear_devoxelize_forward, outs), TO_POINTS,
                     args.features->array, blend);
}

static int spread_to_grid(o3l_call *call, int32_t result, const o3l_array *gradient, int64_t side,
                          const int32_t *indices, const void *weights)
{
    struct blend blend = {.layout = EIGHT_APART,
                          .points = gradient->shape[2],
                          .nodes = side * side * side,
                          .indices = indices,
                          .weights = weights};
    return run_blend(call, result, TO_NODES, gradient, blend);
}

static int trilinear_devoxelize_backward(o3l_call *call)
{
    struct trilinear_devoxelize_backward_args args = trilinear_devoxelize_backward_args(call);
    return spread_to_grid(call, O3L_RESULT(trilinear_devoxelize_backward, out), args.grad_y->array,
                          args.r->integer, args.indices->array->data, args.weights->array->data);
}

static int trilinear_devoxelize_grad(o3l_call *call)
{
    struct trilinear_devoxelize_grad_args args = trilinear_devoxelize_grad_args(call);
    const o3l_array *coords = args.coords->array;
    int64_t side = args.r->integer, corners = coords->size / 3 * 8;
    int32_t *indices = o3l_scratch(call, corners, sizeof *indices);
    void *weights = o3l_scratch(call, corners, o3l_item_bytes(coords->dtype));
    if (!indices || !weights ||
        PICK_VARIANT(find_corners, call, coords->dtype)(call, coords, (int32_t)side, indices,
                                                        weights))
        return O3L_FAILED;
    return spread_to_grid(call, O3L_RESULT(trilinear_devoxelize_grad, out), args.grad_y->array,
                          side, indices, weights);
}

const o3l_op three_interpolate_op = {
    .signature =
        "open3dlike::three_interpolate(Tensor points, Tensor idx, Tensor weights) -> Tensor",
    .contract = "T: f32 | f64\n"
                "points: T[B, C, M]\n"
                "idx: i32[B, Q, 3] in [0, M)\n"
                "weights: T[B, Q, 3]\n"
                "-> out: T[B, C, Q]\n"
                "gradient points: three_interpolate_grad(points=grad(out), N=M)\n"
                "gradient weights: three_interpolate_weights_grad(out_gradient=grad(out))\n"
                "linear points, weights\n",
    .doc = "Give each query a weighted sum of the features of three points.\n"
           "\n"
           "`out[b, c, i]` is the sum over k of `weights[b, i, k] * points[b, c, idx[b, i, k]]`.\n"
           "@param points The features of the points, channels first.\n"
           "@param idx Three points for each query, as from `three_nn`.\n"
           "@param weights Their weights, which are used as given.\n"
           "@return out The features of the queries.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.three_interpolate([[[10.0, 20, 40]]], [[[0, 1, 2]]], [[[0.5, 0.25, 0.25]]])\n"
           "array([[[20.]]])\n",
    .run = three_interpolate,
    .names = three_interpolate_names,
};

const o3l_op three_interpolate_grad_op = {
    .signature = "open3dlike::three_interpolate_grad(Tensor points, Tensor idx, Tensor weights, "
                 "int N) -> Tensor",
    .contract = "T: f32 | f64\n"
                "points: T[B, C, Q]\n"
                "idx: i32[B, Q, 3] in [0, N)\n"
                "weights: T[B, Q, 3]\n"
                "N: >= 0\n"
                "-> out: T[B, C, N]\n",
    .doc = "The gradient of the features of `three_interpolate`.\n"
           "@param points The gradient of its result.\n"
           "@param idx The indices that it was given.\n"
           "@param weights The weights that it was given.\n"
           "@param N How many points had features.\n"
           "@return out The gradient of those features.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.three_interpolate_grad([[[4.0]]], [[[0, 2, 2]]], [[[0.5, 0.25, 0.25]]], 3)\n"
           "array([[[2., 0., 2.]]])\n",
    .run = three_interpolate_grad,
    .names = three_interpolate_grad_names,
};

const o3l_op trilinear_devoxelize_forward_op = {
    .signature = "open3dlike::trilinear_devoxelize_forward(int r, bool is_training, Tensor coords, "
                 "Tensor features) -> (Tensor outs, Tensor inds, Tensor wgts)",
    .contract = "T: f32 | f64\n"
                "r: in [1, 1290]\n"
                "coords: T[B, 3, N] in [0, r - 1]\n"
                "features: T[B, C, r, r, r]\n"
                "-> outs: T[B, C, N]\n"
                "-> inds: i32[B, 8, N] if is_training else [1] in [0, r * r * r)\n"
                "-> wgts: T[B, 8, N] if is_training else [1]\n"
                "gradient features: trilinear_devoxelize_grad(grad_y=grad(outs))\n"
                "linear features\n"
                "constant wgts in features\n"
                "list_result\n",
    .doc = "Interpolate a grid of features at points, as PVCNN does.\n"
           "\n"
           "The grid's samples lie at the integers. Corner 4i + 2j + k of a point takes, on x, y "
           "and z, the floor where i, j and k are 0, and the ceiling where they are 1.\n"
           "@param r The side of the grid.\n"
           "@param is_training Whether to return the corners, for `trilinear_devoxelize_backward`. "
           "If not, "
           "`inds` and `wgts` each hold one zero.\n"
           "@param coords The x, y and z of the points, in grid units.\n"
           "@param features The grid, indexed by item, channel, x, y and z.\n"
           "@return outs The features of the points.\n"
           "@return inds Each corner's place in the flat grid: (x * r + y) * r + z.\n"
           "@return wgts Each corner's weight.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> grid = [[[[[0.0, 1], [2, 3]], [[4, 5], [6, 7]]]]]\n"
           ">>> ops.trilinear_devoxelize_forward(2, False, [[[0.5], [0], [1]]], grid)[0]\n"
           "array([[[3.]]])\n",
    .run = trilinear_devoxelize_forward,
    .names = trilinear_devoxelize_forward_names,
};

const o3l_op trilinear_devoxelize_backward_op = {
    .signature = "open3dlike::trilinear_devoxelize_backward(Tensor grad_y, Tensor indices, "
                 "Tensor weights, int r) -> Tensor",
    .contract = "T: f32 | f64\n"
                "grad_y: T[B, C, N]\n"
                "indices: i32[B, 8, N] in [0, r * r * r)\n"
                "weights: T[B, 8, N]\n"
                "r: in [1, 1290]\n"
                "-> out: T[B, C, r * r * r]\n",
    .doc =
        "The gradient of the features of `trilinear_devoxelize_forward`.\n"
        "@param grad_y The gradient of its `outs`.\n"
        "@param indices Its `inds`.\n"
        "@param weights Its `wgts`.\n"
        "@param r The side of the grid.\n"
        "@return out The gradient, with the grid's three axes as one.\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> grid = [[[[[0.0, 1], [2, 3]], [[4, 5], [6, 7]]]]]\n"
        ">>> _, inds, wgts = ops.trilinear_devoxelize_forward(2, True, [[[0.5], [0], [1]]], grid)\n"
        ">>> ops.trilinear_devoxelize_backward([[[2.0]]], inds, wgts, 2)\n"
        "array([[[0., 1., 0., 0., 0., 1., 0., 0.]]])\n",
    .run = trilinear_devoxelize_backward,
    .names = trilinear_devoxelize_backward_names,
};

const o3l_op three_interpolate_weights_grad_op = {
    .signature = "open3dlike::three_interpolate_weights_grad(Tensor points, Tensor idx, "
                 "Tensor out_gradient) -> Tensor",
    .contract = "T: f32 | f64\n"
                "points: T[B, C, M]\n"
                "idx: i32[B, Q, 3] in [0, M)\n"
                "out_gradient: T[B, C, Q]\n"
                "-> out: T[B, Q, 3]\n"
                "internal\n",
    .doc = "The gradient of the weights of `three_interpolate`.\n"
           "@param points The features that it was given.\n"
           "@param idx The indices that it was given.\n"
           "@param out_gradient The gradient of its result.\n"
           "@return out The gradient of each weight.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> features = [[[10.0, 20, 40]]]\n"
           ">>> ops._internal.three_interpolate_weights_grad(features, [[[0, 1, 2]]], [[[1.0]]])\n"
           "array([[[10., 20., 40.]]])\n",
    .run = three_interpolate_weights_grad,
    .names = three_interpolate_weights_grad_names,
};

const o3l_op trilinear_devoxelize_grad_op = {
    .signature =
        "open3dlike::trilinear_devoxelize_grad(Tensor grad_y, Tensor coords, int r) -> Tensor",
    .contract = "T: f32 | f64\n"
                "grad_y: T[B, C, N]\n"
                "r: in [1, 1290]\n"
                "coords: T[B, 3, N] in [0, r - 1]\n"
                "-> out: T[B, C, r * r * r]\n"
                "internal\n",
    .doc = "`trilinear_devoxelize_backward`, which here finds the corners itself.\n"
           "@param grad_y The gradient of the interpolated features.\n"
           "@param coords The x, y and z of the points, in grid units.\n"
           "@param r The side of the grid.\n"
           "@return out The gradient, with the grid's three axes as one.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.trilinear_devoxelize_grad([[[2.0]]], [[[0.5], [0], [1]]], 2)\n"
           "array([[[0., 1., 0., 0., 0., 1., 0., 0.]]])\n",
    .run = trilinear_devoxelize_grad,
    .names = trilinear_devoxelize_grad_names,
};
