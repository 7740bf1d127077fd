#include <inttypes.h>
#include <string.h>

#include "core/cells/positions.h"
#include "core/segments/reduction.h"

enum { POSITIONS, FEATURES, VOXEL_SIZE };
enum { POSITION_FN = 3, FEATURE_FN };                                       /* of the op */
enum { POOLED_POSITIONS = 3, GRADIENT, GRAD_POSITION_FN, GRAD_FEATURE_FN }; /* of its gradient */
enum { AVERAGE, NEAREST_NEIGHBOR, CENTER, MAX = CENTER };

struct pooling {
    struct grid grid;
    struct grouping grouping;
    struct voxel_points points;
    int64_t item_splits[2];
};

/* Leaves room for the cells of `extra` more points. */
static int start_pooling(o3l_call *call, struct pooling *pooling, int64_t extra)
{
    const o3l_array *positions = call->args[POSITIONS]->array;
    int64_t count = positions->shape[0];
    *pooling = (struct pooling){
        {positions->dtype, 3, .points_name = "positions", .size_name = "voxel_size"},
        {3, o3l_scratch(call, count + extra, sizeof(int32_t[3])),
         .items = {1, pooling->item_splits, NULL}},
        {&pooling->grouping, &pooling->grid, positions->data, NULL},
        {0, count + extra},
    };
    if (!pooling->grouping.cells || set_cell_size(call, &pooling->grid, call->args[VOXEL_SIZE]))
        return O3L_FAILED;
    return find_cells(call, &pooling->grid, positions->data, pooling->grouping.cells, 0, count);
}

static int32_t *find_nearest(o3l_call *call, const struct pooling *pooling)
{
    int32_t *nearest = o3l_scratch(call, pooling->grouping.voxels.count, sizeof *nearest);
    voxel_task *task = PICK_VARIANT(nearest_members, call, pooling->grid.dtype);
    return for_each_voxel(call, task, pooling->points, nearest) ? NULL : nearest;
}

static int voxel_pooling(o3l_call *call)
{
    const o3l_array *positions = call->args[POSITIONS]->array;
    const o3l_array *features = call->args[FEATURES]->array;
    int position_fn = call->args[POSITION_FN]->choice, feature_fn = call->args[FEATURE_FN]->choice;
    struct pooling pooling;
    if (start_pooling(call, &pooling, 0) || group_points(call, &pooling.grouping) ||
        list_voxel_members(call, &pooling.grouping))
        return O3L_FAILED;
    int64_t count = pooling.grouping.voxels.count, channels = features->shape[1];
    const int32_t *nearest = NULL;
    if ((position_fn == NEAREST_NEIGHBOR || feature_fn == NEAREST_NEIGHBOR) &&
        !(nearest = find_nearest(call, &pooling)))
        return O3L_FAILED;

    if (position_fn == NEAREST_NEIGHBOR) {
        if (output_chosen_rows(call, 0, positions, nearest, count) != O3L_OK)
            return O3L_FAILED;
    } else {
        o3l_array *pooled = o3l_output(call, 0, positions->dtype, 2, (int64_t[]){count, 3});
        voxel_task *task = position_fn == CENTER
                               ? PICK_VARIANT(cell_centers, call, positions->dtype)
                               : PICK_VARIANT(mean_positions, call, positions->dtype);
        if (!pooled || for_each_voxel(call, task, pooling.points, pooled->data))
            return O3L_FAILED;
    }
    if (feature_fn == NEAREST_NEIGHBOR)
        return output_chosen_rows(call, 1, features, nearest, count);
    o3l_array *pooled = o3l_output(call, 1, features->dtype, 2, (int64_t[]){count, channels});
    if (!pooled)
        return O3L_FAILED;
    return reduce_segments(call, &(struct reduction){pooling.grouping.voxels,
                                                     feature_fn == MAX ? REDUCE_MAX : REDUCE_MEAN,
                                                     features->dtype, channels, features->data,
                                                     pooled->data, NULL});
}

/* Far from the origin, rounding can put a centre into another cell. The op's own result, in its own
 * order, is still good. */
static int are_own_centers(o3l_call *call, const struct pooling *pooling, int64_t count, bool *own)
{
    const o3l_array *pooled = call->args[POOLED_POSITIONS]->array;
    int64_t mark = o3l_mark(call), bytes = pooled->size * o3l_item_bytes(pooled->dtype);
    *own = false;
    if (call->args[GRAD_POSITION_FN]->choice != CENTER || count != pooled->shape[0])
        return O3L_OK;
    struct voxel_points job = pooling->points;
    if (!(job.results = o3l_scratch(call, bytes, 1)) ||
        o3l_parallel_for(call, count, POINTS_PER_TASK,
                         PICK_VARIANT(cell_centers, call, pooled->dtype), &job))
        return O3L_FAILED;
    *own = memcmp(job.results, pooled->data, (size_t)bytes) == 0;
    o3l_release(call, mark);
    return O3L_OK;
}

struct matching {
    struct grouping *grouping;
    int64_t point_count, voxel_count;
    int32_t *row_of; /* for each voxel */
};

static int match_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct matching *job = context;
    for (int64_t row = begin; row < end; row++) {
        int32_t voxel = job->grouping->voxel_of[job->point_count + row];
        if (voxel >= job->voxel_count || job->row_of[voxel] >= 0)
            return o3l_fail(
                call, O3L_BAD_VALUE,
                "pooled_positions must have one row for each occupied cell, but row "
                "%" PRId64 " lies in %s",
                row, voxel >= job->voxel_count ? "an empty cell" : "the cell of an earlier row");
        job->row_of[voxel] = (int32_t)row;
    }
    return O3L_OK;
}

static int renumber_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct matching *job = context;
    int32_t *voxel_of = job->grouping->voxel_of;
    for (int64_t i = begin; i < end; i++)
        voxel_of[i] = job->row_of[voxel_of[i]];
    return O3L_OK;
}

/* Groups the pooled positions with the points, and gives each voxel the number of its row. */
static int group_by_pooled_rows(o3l_call *call, struct pooling *pooling)
{
    const o3l_array *pooled = call->args[POOLED_POSITIONS]->array;
    int64_t rows = pooled->shape[0], points = call->args[POSITIONS]->array->shape[0];
    struct grouping *grouping = &pooling->grouping;
    if (start_pooling(call, pooling, rows) != O3L_OK)
        return O3L_FAILED;
    pooling->grid.points_name = "pooled_positions";
    if (find_cells(call, &pooling->grid, pooled->data, grouping->cells + 3 * points, 0, rows) ||
        group_points(call, grouping))
        return O3L_FAILED;
    int64_t count = grouping->voxels.count;
    while (count && grouping->first[count - 1] >= points)
        count--;
    grouping->voxels.count = count;
    pooling->item_splits[1] = points;
    if (count != rows)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "pooled_positions must have one row for each occupied cell, got %" PRId64
                        " rows for %" PRId64 " cells",
                        rows, count);
    bool own;
    if (are_own_centers(call, pooling, count, &own) != O3L_OK)
        return O3L_FAILED;
    if (own)
        return O3L_OK;
    struct matching job = {grouping, points, count, o3l_scratch(call, count, sizeof(int32_t))};
    if (!job.row_of)
        return O3L_FAILED;
    memset(job.row_of, -1, count * sizeof *job.row_of);
    if (serial_for(call, rows, POINTS_PER_TASK, match_rows, &job) != O3L_OK)
        return O3L_FAILED;
    for (int64_t row = 0; row < rows; row++) /* Only its cell is needed, which the row shares. */
        grouping->first[row] = (int32_t)(points + row);
    return o3l_parallel_for(call, points, POINTS_PER_TASK, renumber_points, &job);
}

struct routing {
    struct reduction *reduction;
    const int32_t *voxel_of, *nearest;
};

static int route_to_nearest(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct routing *job = context;
    int64_t bytes = job->reduction->channels * o3l_item_bytes(job->reduction->dtype);
    char *to = job->reduction->values;
    memset(to + begin * bytes, 0, (size_t)((end - begin) * bytes));
    for (int64_t i = begin; i < end; i++)
        if (job->nearest[job->voxel_of[i]] == i)
            memcpy(to + i * bytes, (const char *)job->reduction->results + job->voxel_of[i] * bytes,
                   (size_t)bytes);
    return O3L_OK;
}

/* A few voxels at a time, so that their winners take little memory. */
static int route_to_maxima(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct reduction backward = *(const struct reduction *)context;
    int64_t mark = o3l_mark(call), item = o3l_item_bytes(backward.dtype);
    backward.segments.count = end - begin;
    backward.segments.splits += begin;
    backward.results = (char *)backward.results + begin * backward.channels * item;
    backward.winners = o3l_scratch(call, (end - begin) * backward.channels, sizeof(int64_t));
    struct reduction forward = backward;
    forward.values = call->args[FEATURES]->array->data;
    forward.results = o3l_scratch(call, (end - begin) * backward.channels, item);
    if (!forward.winners || !forward.results || reduce_segments(call, &forward) ||
        spread_segments(call, &backward))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

static int voxel_pooling_grad(o3l_call *call)
{
    const o3l_array *features = call->args[FEATURES]->array;
    int feature_fn = call->args[GRAD_FEATURE_FN]->choice;
    struct pooling pooling;
    o3l_array *result = o3l_output(call, 0, features->dtype, 2, features->shape);
    if (!result || group_by_pooled_rows(call, &pooling) ||
        list_voxel_members(call, &pooling.grouping))
        return O3L_FAILED;
    struct reduction reduction = {pooling.grouping.voxels,
                                  feature_fn == MAX ? REDUCE_MAX : REDUCE_MEAN,
                                  features->dtype,
                                  features->shape[1],
                                  result->data,
                                  call->args[GRADIENT]->array->data,
                                  NULL};
    int64_t grain = POINTS_PER_TASK / (reduction.channels + 1) + 1;
    if (feature_fn == AVERAGE)
        return spread_segments(call, &reduction);
    if (feature_fn == MAX)
        return for_each_segment(call, &reduction.segments, grain, route_to_maxima, &reduction);
    struct routing routing = {&reduction, pooling.grouping.voxel_of, find_nearest(call, &pooling)};
    if (!routing.nearest)
        return O3L_FAILED;
    return o3l_parallel_for(call, features->shape[0], grain, route_to_nearest, &routing);
}

#define POOLING_OPTIONS "str position_fn='average', str feature_fn='average'"
#define POOLING_CONTRACT                                                                           \
    "positions: T[N, 3] finite\n"                                                                  \
    "features: F[N, C]\n"                                                                          \
    "voxel_size: T finite > 0\n"                                                                   \
    "position_fn: 'average' | 'nearest_neighbor' | 'center'\n"                                     \
    "feature_fn: 'average' | 'nearest_neighbor' | 'max'\n"
#define POOLING_DOC                                                                                \
    "@param positions The points.\n"                                                               \
    "@param features A row for each point.\n"                                                      \
    "@param voxel_size The side of a cell.\n"                                                      \
    "@param position_fn The mean, the point nearest the cell's centre, or that centre.\n"          \
    "@param feature_fn The mean, the row of the point nearest the centre, or the maximum of each " \
    "channel.\n"

const o3l_op voxel_pooling_op = {
    .signature = "open3dlike::voxel_pooling(Tensor positions, Tensor features, float "
                 "voxel_size, " POOLING_OPTIONS
                 ", bool debug=False) -> (Tensor pooled_positions, Tensor pooled_features)",
    .contract = "T: f32 | f64\n"
                "F: i32 | i64 | f32 | f64\n" POOLING_CONTRACT GROUPING_LIMIT
                "-> pooled_positions: T[*M, 3]\n"
                "-> pooled_features: F[M, C]\n"
                "gradient features: voxel_pooling_grad(pooled_positions=pooled_positions, "
                "pooled_features_gradient=grad(pooled_features))\n",
    .doc =
        "Merge the points of each grid cell into one, with their features.\n"
        "\n"
        "The cell of a point is floor(p * (1 / voxel_size)). Ties go to the lower index, and the "
        "mean of integers is cut toward zero. Do not rely on the order of the voxels.\n" POOLING_DOC
        "@param debug Changes nothing.\n"
        "@return pooled_positions A point for each occupied cell.\n"
        "@return pooled_features Its features.\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points = [[0.25, 0, 0], [0.75, 0, 0], [3.5, 0, 0]]\n"
        ">>> pooled = ops.voxel_pooling(points, [[-4], [-2], [7]], 1.0, feature_fn='max')\n"
        ">>> pooled.pooled_positions[:, 0], pooled.pooled_features[:, 0]\n"
        "(array([0.5, 3.5]), array([-2,  7]))\n",
    .run = voxel_pooling,
};

const o3l_op voxel_pooling_grad_op = {
    .signature = "open3dlike::voxel_pooling_grad(Tensor positions, Tensor features, float "
                 "voxel_size, Tensor pooled_positions, Tensor "
                 "pooled_features_gradient, " POOLING_OPTIONS ") -> Tensor",
    .contract = "T: f32 | f64\n"
                "F: f32 | f64\n" POOLING_CONTRACT "pooled_positions: T[M, 3] setting finite\n"
                "pooled_features_gradient: F[M, C]\n"
                "require N + M < 2147483648\n"
                "-> out: F[N, C]\n",
    .doc = "The gradient of voxel_pooling with respect to its features.\n"
           "\n"
           "A mean shares its gradient among the points of the voxel. Otherwise all of it goes to "
           "the point that gave the value.\n" POOLING_DOC
           "@param pooled_positions One point in each occupied cell, in any order.\n"
           "@param pooled_features_gradient The gradient of each of those cells.\n"
           "@return out The gradient of each point's features.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points, features = [[0.25, 0, 0], [0.75, 0, 0]], [[1.0], [5.0]]\n"
           ">>> ops.voxel_pooling_grad(points, features, 1.0, [[0.5, 0, 0]], [[3.0]])\n"
           "array([[1.5],\n"
           "       [1.5]])\n",
    .run = voxel_pooling_grad,
};
