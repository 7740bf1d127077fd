#include "inside.h"

static int points_in_boxes(o3l_call *call)
{
    const o3l_array *points = call->args[0]->array, *boxes = call->args[1]->array;
    struct scene scene = {points, boxes, DETECTOR, 1, points->shape[0], boxes->shape[0]};
    return PICK_VARIANT(list_inside, call, points->dtype)(call, &scene);
}

const o3l_op points_in_boxes_op = {
    .signature = "open3dlike::points_in_boxes(Tensor points, Tensor boxes) -> "
                 "(Tensor indices, Tensor row_splits)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3] finite\n"
                "boxes: T[M, 7] finite\n"
                "require N < 2147483648\n"
                "-> indices: i64[*E] in [0, N)\n"
                "-> row_splits: splits[M] of E\n",
    .doc =
        "List the points inside each turned box.\n"
        "\n" DETECTOR_DOC " Points on a face are inside. A box with a size of 0 or less holds "
        "none.\n"
        "@param points The points to look among.\n"
        "@param boxes A box in each row.\n"
        "@return indices The points of all boxes, as rows of `points`, ascending within a box.\n"
        "@return row_splits Box i owns the entries from splits[i] up to splits[i + 1].\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points = [[0, 0, 0], [2, 0, 0], [5, 0, 0]]\n"
        ">>> found = ops.points_in_boxes(points, [[0, 0, 0, 4, 2, 1, 0], [5, 0, 0, 1, 1, 1, 0]])\n"
        ">>> found.indices, found.row_splits\n"
        "(array([0, 1, 2]), array([0, 2, 3]))\n",
    .run = points_in_boxes,
};
