#include "clusters.h"
#include "core/nan_policy.h"
#include "core/neighbors/search.h"

O3L_NAMES(dbscan, (points, radius, min_points, row_splits, nan_policy), (labels, sizes));

static int dbscan(o3l_call *call)
{
    const struct dbscan_args args = dbscan_args(call);
    const o3l_array *points = args.points->array;
    o3l_array *labels = o3l_output_1d(call, O3L_RESULT(dbscan, labels), O3L_I64, points->shape[0]);
    if (!labels)
        return O3L_FAILED;
    if (!labels->size)
        return o3l_output_1d(call, O3L_RESULT(dbscan, sizes), O3L_I64, 0) ? O3L_OK : O3L_FAILED;
    struct clustering clustering = {.min_points = args.min_points->integer,
                                    .labels = labels->data,
                                    .sizes_result = O3L_RESULT(dbscan, sizes)};
    return start_search(
               call, &clustering.search,
               (struct search_arguments){.points = points, .point_splits = args.row_splits->array},
               euclidean_request(EVERY_POINT, args.radius->real)) ||
           PICK_VARIANT(find_clusters, call, points->dtype)(call, &clustering);
}

const o3l_op dbscan_op = {
    .signature =
        "open3dlike::dbscan(Tensor points, float radius, int min_points=1, *, "
        "Tensor? row_splits=None, str nan_policy='raise') -> (Tensor labels, Tensor sizes)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, D] finite unless nan_policy == 'omit'\n"
                "radius: T >= 0\n"
                "min_points: >= 1\n"
                "row_splits: splits[B] of N\n"
                "require D >= 1\n"
                "require N < 2147483648\n"
                "-> labels: i64[N] in [-1, N)\n"
                "-> sizes: i64[*K] >= 1\n"
                "bound K <= N\n",
    .doc = "Cluster points by density (DBSCAN), or by distance alone (Euclidean clustering).\n"
           "\n"
           "Core points within `radius` of each other share a cluster. Any other point joins the "
           "lowest cluster that has a core point within `radius` of it, or else is noise. The "
           "labels are scikit-learn's. Memory is linear in the points, whatever the radius. For a "
           "cloud beyond memory, use `open3dlike.dask.dbscan`, and not this op in `map_tiles`.\n"
           "@param points In any dimension. Two and three are the fastest.\n"
           "@param radius The boundary is included.\n"
           "@param min_points A core point has this many within `radius`, itself included. With "
           "1, every point is one.\n" ROW_SPLITS_DOC NAN_POLICY_DOC
           "@return labels Clusters are numbered by their first core point, across the batch. "
           "Noise is -1.\n"
           "@return sizes The number of points in each cluster.\n"
           "@see fit_boxes, height_above_ground\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> labels, sizes = ops.dbscan([[0], [1], [2], [9], [20], [21]], 1.0, min_points=2)\n"
           ">>> labels.tolist(), sizes.tolist()\n"
           "([0, 0, 0, -1, 1, 1], [3, 2])\n",
    .run = dbscan,
    .names = dbscan_names,
    .choices = {nan_policy_choices},
};
