#include "inside.h"

O3L_NAMES(roi_pool, (xyz, boxes3d, pts_feature, sampled_pts_num), (features, flags));

static int roi_pool(o3l_call *call)
{
    struct roi_pool_args args = roi_pool_args(call);
    const o3l_array *points = args.xyz->array, *boxes = args.boxes3d->array;
    const o3l_array *features = args.pts_feature->array;
    int64_t shape[] = {boxes->shape[0], boxes->shape[1], args.sampled_pts_num->integer,
                       3 + features->shape[2]};
    o3l_array *pooled = o3l_output(call, O3L_RESULT(roi_pool, features), points->dtype, 4, shape);
    o3l_array *flags = o3l_output(call, O3L_RESULT(roi_pool, flags), O3L_I32, 2, shape);
    if (!pooled || !flags)
        return O3L_FAILED;
    if (!flags->size)
        return O3L_OK;
    struct scene scene = {.points = points,
                          .boxes = boxes,
                          .layout = CAMERA_HWL,
                          .item_count = shape[0],
                          .points_per_item = points->shape[1],
                          .boxes_per_item = shape[1],
                          .most = shape[2]};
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
           "@see points_in_boxes\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> xyz, boxes = [[[0, 0, 0], [9, 0, 0], [1, 0, 0]]], [[[0, 1, 0, 2, 2, 4, 0]]]\n"
           ">>> ops.roi_pool(xyz, boxes, [[[7], [8], [9]]], 3).features[0, 0]\n"
           "array([[0., 0., 0., 7.],\n"
           "       [1., 0., 0., 9.],\n"
           "       [0., 0., 0., 7.]])\n",
    .run = roi_pool,
    .names = roi_pool_names,
};
