#include "clusters.h"
#include "core/nan_policy.h"
#include "core/norm.h"

#define DBSCAN_CONTRACT                                                                            \
    "T: f32 | f64\n"                                                                               \
    "nan_policy: 'raise' | 'omit'\n"                                                               \
    "points: T[N, D] finite unless nan_policy == 'omit'\n"                                         \
    "radius: T >= 0\n"                                                                             \
    "min_points: >= 1\n"                                                                           \
    "row_splits: splits[B] of N\n" NORM_CONTRACT "require D >= 1\n"                                \
    "require N < 2147483648\n"                                                                     \
    "-> labels: i64[N] in [-1, N)\n"                                                               \
    "-> sizes: i64[*K] >= 1\n"                                                                     \
    "bound K <= N\n"
#define DBSCAN_DOC                                                                                 \
    "@param points In any dimension. Two and three are the fastest.\n"                             \
    "@param radius The boundary is included.\n"                                                    \
    "@param min_points A core point has this many within `radius`, itself included. With "         \
    "1, every point is one.\n" NORM_DOC ROW_SPLITS_DOC NAN_POLICY_DOC                              \
    "@return labels Clusters are numbered by their first core point, across the batch. "           \
    "Noise is -1.\n"                                                                               \
    "@return sizes The number of points in each cluster.\n"

static int output_clusters(o3l_call *call, struct search_arguments given,
                           struct search_request request, struct clustering clustering,
                           int labels_result)
{
    o3l_array *labels = o3l_output_1d(call, labels_result, O3L_I64, given.points->shape[0]);
    if (!labels)
        return O3L_FAILED;
    if (!labels->size)
        return o3l_output_1d(call, clustering.sizes_result, O3L_I64, 0) ? O3L_OK : O3L_FAILED;
    clustering.labels = labels->data;
    return start_search(call, &clustering.search, given, request) ||
           PICK_VARIANT(find_clusters, call, given.points->dtype)(call, &clustering);
}

O3L_NAMES(dbscan, (points, radius, min_points, row_splits, nan_policy, metric), (labels, sizes));

static int dbscan(o3l_call *call)
{
    const struct dbscan_args args = dbscan_args(call);
    struct search_arguments given = {.points = args.points->array,
                                     .point_splits = args.row_splits->array};
    struct clustering clustering = {.min_points = args.min_points->integer,
                                    .sizes_result = O3L_RESULT(dbscan, sizes)};
    return output_clusters(call, given, norm_request(args.metric, EVERY_POINT, args.radius->real),
                           clustering, O3L_RESULT(dbscan, labels));
}

const o3l_op dbscan_op = {
    .signature = "open3dlike::dbscan(Tensor points, float radius, int min_points=1, *, "
                 "Tensor? row_splits=None, str nan_policy='raise', str metric='euclidean') -> "
                 "(Tensor labels, Tensor sizes)",
    .contract = DBSCAN_CONTRACT,
    .doc = "Cluster points by density (DBSCAN), or by distance alone (Euclidean clustering).\n"
           "\n"
           "Core points within `radius` of each other share a cluster. Any other point joins the "
           "lowest cluster that has a core point within `radius` of it, or else is noise. The "
           "labels are scikit-learn's. Memory is linear in the points, whatever the radius. For a "
           "cloud beyond memory, use `open3dlike.dask.dbscan`, and not this op in "
           "`map_tiles`.\n" DBSCAN_DOC "@see dbscan_with_cores, fit_boxes, height_above_ground\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> labels, sizes = ops.dbscan([[0], [1], [2], [9], [20], [21]], 1.0, min_points=2)\n"
           ">>> labels.tolist(), sizes.tolist()\n"
           "([0, 0, 0, -1, 1, 1], [3, 2])\n",
    .run = dbscan,
    .names = dbscan_names,
    .choices = {nan_policy_choices, norm_choices},
};

O3L_NAMES(dbscan_with_cores,
          (points, radius, min_points, row_splits, nan_policy, metric, compare_squares),
          (labels, sizes, is_core));

static int dbscan_with_cores(o3l_call *call)
{
    const struct dbscan_with_cores_args args = dbscan_with_cores_args(call);
    struct search_arguments given = {.points = args.points->array,
                                     .point_splits = args.row_splits->array};
    o3l_array *is_core = o3l_output_1d(call, O3L_RESULT(dbscan_with_cores, is_core), O3L_BOOL,
                                       given.points->shape[0]);
    if (!is_core)
        return O3L_FAILED;
    struct clustering clustering = {.min_points = args.min_points->integer,
                                    .is_core = is_core->data,
                                    .sizes_result = O3L_RESULT(dbscan_with_cores, sizes)};
    struct search_request request = norm_request(args.metric, EVERY_POINT, args.radius->real);
    if (args.compare_squares->integer)
        request.take_roots = false;
    return output_clusters(call, given, request, clustering, O3L_RESULT(dbscan_with_cores, labels));
}

const o3l_op dbscan_with_cores_op = {
    .signature = "open3dlike::dbscan_with_cores(Tensor points, float radius, int min_points=1, *, "
                 "Tensor? row_splits=None, str nan_policy='raise', str metric='euclidean', "
                 "bool compare_squares=False) -> (Tensor labels, Tensor sizes, Tensor is_core)",
    .contract = DBSCAN_CONTRACT "-> is_core: bool[N]\n",
    .doc = "Cluster points as `dbscan` does, and also tell which are core points.\n" DBSCAN_DOC
           "@param compare_squares Hold the squares of Euclidean distances against the square of "
           "`radius`, as scikit-learn does. That matters only within rounding of the boundary.\n"
           "@return is_core Whether a point has `min_points` within `radius`.\n"
           "@see dbscan, radius_inliers\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> found = ops.dbscan_with_cores([[0], [1], [2], [9]], 1.0, min_points=3)\n"
           ">>> found.labels.tolist(), found.is_core.tolist()\n"
           "([0, 0, 0, -1], [False, True, False, False])\n",
    .run = dbscan_with_cores,
    .names = dbscan_with_cores_names,
    .choices = {nan_policy_choices, norm_choices},
};
