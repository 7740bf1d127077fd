#include "core/integers.h"
#include "core/neighbors/first_within.h"
#include "dense.h"

enum { ENTRIES_PER_TASK = 1 << 18 };

O3L_NAMES(ball_query, (xyz, center, radius, nsample), (out));

/* Makes the indices count within their item, and repeats the first in the spare places. */
static int finish_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct first_within *search = context;
    int64_t k = search->k, item = begin / search->query_splits[1];
    for (int64_t center = begin; center < end; center++) {
        item += center == search->query_splits[item + 1];
        int32_t *row = search->rows + center * k, origin = (int32_t)search->point_splits[item];
        int64_t count = search->counts[center];
        for (int64_t i = 0; origin && i < count; i++)
            row[i] -= origin;
        for (int32_t first = count ? row[0] : 0; count < k;) {
            for (int64_t stop = smaller(count + ENTRIES_PER_TASK, k); count < stop; count++)
                row[count] = first;
            if (count < k && o3l_poll(call) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return O3L_OK;
}

static int ball_query(o3l_call *call)
{
    struct ball_query_args args = ball_query_args(call);
    const o3l_array *xyz = args.xyz->array, *center = args.center->array;
    int64_t shape[] = {center->shape[0], center->shape[1], args.nsample->integer};
    o3l_array *indices = o3l_output(call, O3L_RESULT(ball_query, out), O3L_I32, 3, shape);
    if (!indices || !indices->size)
        return indices ? O3L_OK : O3L_FAILED;
    struct joined points, queries;
    if (join_items(call, &points, xyz) != O3L_OK || join_items(call, &queries, center) != O3L_OK)
        return O3L_FAILED;
    struct first_within search = {.points = &points.rows,
                                  .queries = &queries.rows,
                                  .point_splits = points.splits,
                                  .query_splits = queries.splits,
                                  .item_count = shape[0],
                                  .radius = args.radius->real,
                                  .k = shape[2],
                                  .counts = o3l_scratch(call, queries.shape[0], sizeof(int32_t)),
                                  .rows = indices->data};
    if (!search.counts ||
        PICK_VARIANT(find_first_within, call, xyz->dtype)(call, &search) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, queries.shape[0], ENTRIES_PER_TASK / search.k + 1, finish_rows,
                            &search);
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
           "@see Index.radius, neighbor_graph\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> xyz = [[[0, 0, 0], [4, 0, 0], [5, 0, 0]]]\n"
           ">>> ops.ball_query(xyz, [[[5, 0, 0]]], radius=2, nsample=4)\n"
           "array([[[1, 2, 1, 1]]], dtype=int32)\n",
    .run = ball_query,
    .names = ball_query_names,
};
