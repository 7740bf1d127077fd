#include "sampling.h"

enum { POINTS, SAMPLE_SIZE };

static int furthest_point_sampling(o3l_call *call)
{
    const o3l_array *points = call->args[POINTS]->array;
    int64_t shape[] = {points->shape[0], call->args[SAMPLE_SIZE]->integer};
    o3l_array *picks = o3l_output(call, 0, O3L_I32, 2, shape);
    if (!picks)
        return O3L_FAILED;
    if (!picks->size)
        return O3L_OK;
    return PICK_VARIANT(pick_furthest, call, points->dtype)(call, points, picks);
}

const o3l_op furthest_point_sampling_op = {
    .signature = "open3dlike::furthest_point_sampling(Tensor points, int sample_size) -> Tensor",
    .contract = "T: f32 | f64\n"
                "points: T[B, N, 3] finite\n"
                "sample_size: >= 0\n"
                "require N < 2147483648\n"
                "require N > 0 or sample_size == 0 or B == 0\n"
                "-> out: i32[B, sample_size] in [0, N)\n",
    .doc = "Pick points that are spread evenly over each cloud.\n"
           "\n"
           "The first pick is point 0. Each later one is the point furthest from all earlier "
           "picks, and ties go to the lower index. So once every distinct position is taken, all "
           "further picks are 0. The result is exact.\n"
           "@param points A batch of clouds. For one cloud, pass `cloud[None]`.\n"
           "@param sample_size How many points to pick from each cloud.\n"
           "@return out Indices within each cloud, in the order picked.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.furthest_point_sampling([[[0, 0, 0], [1, 0, 0], [9, 0, 0], [5, 0, 0]]], 3)\n"
           "array([[0, 2, 3]], dtype=int32)\n",
    .run = furthest_point_sampling,
};
