#include "core/zeros.h"
#include "sampling.h"

enum { XYZ, CENTER, RADIUS, NSAMPLE };

static int ball_query(o3l_call *call)
{
    const o3l_array *xyz = call->args[XYZ]->array, *center = call->args[CENTER]->array;
    int64_t shape[] = {center->shape[0], center->shape[1], call->args[NSAMPLE]->integer};
    o3l_array *indices = o3l_output(call, 0, O3L_I32, 3, shape);
    if (!indices)
        return O3L_FAILED;
    if (!indices->size || !xyz->size)
        return fill_with_zeros(call, indices->data, indices->size * (int64_t)sizeof(int32_t));
    struct dense_search dense;
    if (dense_search_start(call, &dense, xyz, center) != O3L_OK)
        return O3L_FAILED;
    dense.search.k = shape[2];
    dense.search.radius = call->args[RADIUS]->real;
    dense.search.indices = indices;
    return PICK_VARIANT(fill_balls, call, xyz->dtype)(call, &dense);
}

const o3l_op ball_query_op = {
    .signature =
        "open3dlike::ball_query(Tensor xyz, Tensor center, float radius, int nsample) -> Tensor",
    .contract = "T: f32 | f64\n"
                "xyz: T[B, N, 3]\n"
                "center: T[B, M, 3]\n"
                "radius: T >= 0\n"
                "nsample: >= 0\n"
                "require B * N < 2147483648 and B * M < 2147483648\n"
                "-> out: i32[B, M, nsample]\n",
    .doc = "Group a fixed number of points around each centre, as PointNet++ does.\n"
           "\n"
           "A row has the lowest indices, not the nearest points, of those closer than the radius. "
           "They ascend, and spare places repeat the first. An empty ball gives zeros. A point or "
           "centre with a NaN or infinite coordinate is near nothing.\n"
           "@param xyz A batch of clouds.\n"
           "@param center The centres of the balls, for each cloud.\n"
           "@param radius The radius of the balls. A point on the surface is outside.\n"
           "@param nsample The length of a row.\n"
           "@return out Indices within each cloud.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> xyz = [[[0, 0, 0], [4, 0, 0], [5, 0, 0]]]\n"
           ">>> ops.ball_query(xyz, [[[5, 0, 0]]], radius=2, nsample=4)\n"
           "array([[[1, 2, 1, 1]]], dtype=int32)\n",
    .run = ball_query,
};
