#include "core/nan_policy.h"
#include "inside.h"

O3L_NAMES(points_in_boxes, (points, boxes, margin, nan_policy), (indices, row_splits));

static int points_in_boxes(o3l_call *call)
{
    struct points_in_boxes_args args = points_in_boxes_args(call);
    const o3l_array *points = args.points->array, *boxes = args.boxes->array;
    struct scene scene = {.points = points,
                          .boxes = boxes,
                          .layout = DETECTOR,
                          .item_count = 1,
                          .points_per_item = points->shape[0],
                          .boxes_per_item = boxes->shape[0],
                          .most = INT64_MAX,
                          .margin = args.margin->real};
    o3l_array *splits =
        o3l_output_1d(call, O3L_RESULT(points_in_boxes, row_splits), O3L_I64, boxes->shape[0] + 1);
    if (!splits)
        return O3L_FAILED;
    struct box_rows rows = {splits->data, O3L_RESULT(points_in_boxes, indices), NULL};
    return PICK_VARIANT(list_inside, call, points->dtype)(call, &scene, &rows);
}

const o3l_op points_in_boxes_op = {
    .signature = "open3dlike::points_in_boxes(Tensor points, Tensor boxes, *, float margin=0.0, "
                 "str nan_policy='raise') -> (Tensor indices, Tensor row_splits)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "boxes: T[M, 7] finite\n"
                "margin: T finite\n"
                "require N < 2147483648\n"
                "-> indices: i64[*E] in [0, N)\n"
                "-> row_splits: splits[M] of E\n",
    .doc =
        "List the points inside each turned box.\n"
        "\n" DETECTOR_DOC " Points on a face are inside. A box with a size of 0 or less holds "
        "none.\n"
        "@param points The points to look among.\n"
        "@param boxes A box in each row.\n"
        "@param margin Moves each face outward by this much, so a size grows by twice the margin. "
        "It may be negative.\n" NAN_POLICY_DOC
        "@return indices The points of all boxes, as rows of `points`, ascending within a box.\n"
        "@return row_splits Box i owns the entries from splits[i] up to splits[i + 1].\n"
        "@see fit_boxes, roi_pool\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points = [[0, 0, 0], [2, 0, 0], [5, 0, 0]]\n"
        ">>> found = ops.points_in_boxes(points, [[0, 0, 0, 4, 2, 1, 0], [5, 0, 0, 1, 1, 1, 0]])\n"
        ">>> found.indices, found.row_splits\n"
        "(array([0, 1, 2]), array([0, 2, 3]))\n",
    .run = points_in_boxes,
    .names = points_in_boxes_names,
    .choices = {nan_policy_choices},
};
