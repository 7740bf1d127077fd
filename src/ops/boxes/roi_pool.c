#include "inside.h"

static int roi_pool(o3l_call *call)
{
    const o3l_array *points = call->args[0]->array, *boxes = call->args[1]->array;
    const o3l_array *features = call->args[2]->array;
    int64_t shape[] = {boxes->shape[0], boxes->shape[1], call->args[3]->integer,
                       3 + features->shape[2]};
    o3l_array *pooled = o3l_output(call, 0, points->dtype, 4, shape);
    o3l_array *flags = o3l_output(call, 1, O3L_I32, 2, shape);
    if (!pooled || !flags)
        return O3L_FAILED;
    if (!flags->size)
        return O3L_OK;
    struct scene scene = {points, boxes, CAMERA_HWL, shape[0], points->shape[1], shape[1]};
    struct pooling pooling = {features, pooled, flags->data};
    return PICK_VARIANT(pool_inside, call, points->dtype)(call, &scene, &pooling);
}

const o3l_op roi_pool_op = {
    .signature = "open3dlike::roi_pool(Tensor xyz, Tensor boxes3d, Tensor pts_feature, "
                 "int sampled_pts_num) -> (Tensor features, Tensor flags)",
    .contract = "T: f32 | f64\n"
                "xyz: T[B, N, 3]\n"
                "boxes3d: T[B, M, 7] finite\n"
                "pts_feature: T[B, N, C]\n"
                "sampled_pts_num: >= 1\n"
                "require B * N < 2147483648\n"
                "-> features: T[B, M, sampled_pts_num, 3 + C]\n"
                "-> flags: i32[B, M]\n",
    .doc = "Gather a fixed number of points, with their features, from each turned box.\n"
           "\n"
           "A box is x, y, z, height, width, length, and an angle t in radians, in camera "
           "coordinates. It reaches from y - height to y. In the plane (x, z), its length lies "
           "along (cos t, -sin t). Points on a face are inside. A point with a NaN or infinite "
           "coordinate is in no box, and a box with a size of 0 or less holds no point.\n"
           "@param xyz The points of each batch item.\n"
           "@param boxes3d The boxes of each item.\n"
           "@param pts_feature The features of each point.\n"
           "@param sampled_pts_num How many to take from a box: those with the lowest indices, in "
           "ascending order. Fewer are repeated in a cycle.\n"
           "@return features Each point's unchanged coordinates, then its features. Zeros for a "
           "box without points.\n"
           "@return flags 1 for a box without points, else 0.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> xyz, boxes = [[[0, 0, 0], [9, 0, 0], [1, 0, 0]]], [[[0, 1, 0, 2, 2, 4, 0]]]\n"
           ">>> ops.roi_pool(xyz, boxes, [[[7], [8], [9]]], 3).features[0, 0]\n"
           "array([[0., 0., 0., 7.],\n"
           "       [1., 0., 0., 9.],\n"
           "       [0., 0., 0., 7.]])\n",
    .run = roi_pool,
};
