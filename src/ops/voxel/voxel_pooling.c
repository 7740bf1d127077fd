#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "core/cells/positions.h"
#include "core/segments/reduction.h"

O3L_NAMES(voxel_pooling, (positions, features, voxel_size, position_fn, feature_fn, debug),
          (pooled_positions, pooled_features));
O3L_NAMES(voxel_pooling_grad,
          (positions, features, voxel_size, pooled_positions, pooled_features_gradient, position_fn,
           feature_fn),
          (out));
O3L_CHOICES(position_fn, POSITION_AVERAGE, POSITION_NEAREST_NEIGHBOR, POSITION_CENTER);
O3L_CHOICES(feature_fn, FEATURE_AVERAGE, FEATURE_NEAREST_NEIGHBOR, FEATURE_MAX);

struct pooling {
    struct grid grid;
    struct grouping grouping;
    struct voxel_points points;
    int64_t item_splits[2];
};

/* Groups the positions, and after them the pooled ones, if there are any. */
static int group_positions(o3l_call *call, struct pooling *pooling, const o3l_array *positions,
                           const o3l_value *size, const o3l_array *pooled)
{
    *pooling = (struct pooling){
        .grid = {.dtype = positions->dtype,
                 .precision = positions->dtype,
                 .dims = 3,
                 .may_be_wide = true,
                 .points_name = "positions",
                 .size_name = "voxel_size"},
        .grouping.items = {1, pooling->item_splits, NULL},
        .points = {&pooling->grouping, &pooling->grid, positions->data, NULL},
        .item_splits = {0, positions->shape[0] + (pooled ? pooled->shape[0] : 0)},
    };
    if (set_cell_size(call, &pooling->grid, size) ||
        assign_cells_of_both(call, &pooling->grouping, &pooling->grid, positions, pooled,
                             "pooled_positions"))
        return O3L_FAILED;
    return group_points(call, &pooling->grouping);
}

static int32_t *find_nearest(o3l_call *call, const struct pooling *pooling)
{
    int32_t *nearest = o3l_scratch(call, pooling->grouping.voxels.count, sizeof *nearest);
    voxel_task *task = PICK_VARIANT(nearest_members, call, pooling->grid.precision);
    return for_each_voxel(call, task, pooling->points, nearest) ? NULL : nearest;
}

static int output_positions(o3l_call *call, const struct pooling *pooling, const int32_t *nearest)
{
    struct voxel_pooling_args args = voxel_pooling_args(call);
    const o3l_array *positions = args.positions->array;
    int64_t count = pooling->grouping.voxels.count;
    int result = O3L_RESULT(voxel_pooling, pooled_positions);
    if (args.position_fn->choice == POSITION_NEAREST_NEIGHBOR)
        return output_chosen_rows(call, result, positions, nearest, count);
    o3l_array *pooled = output_rows_like(call, result, positions->dtype, positions, count);
    voxel_task *task = args.position_fn->choice == POSITION_CENTER
                           ? PICK_VARIANT(cell_centers, call, positions->dtype)
                           : PICK_VARIANT(mean_positions, call, positions->dtype);
    return pooled ? for_each_voxel(call, task, pooling->points, pooled->data) : O3L_FAILED;
}

static struct reduction feature_reduction(const struct pooling *pooling, int feature_fn,
                                          const o3l_array *rows, const o3l_array *pooled_rows)
{
    return (struct reduction){.segments = pooling->grouping.voxels,
                              .reducer = feature_fn == FEATURE_MAX ? REDUCE_MAX : REDUCE_MEAN,
                              .dtype = rows->dtype,
                              .channels = rows->shape[1],
                              .values = rows->data,
                              .results = pooled_rows->data};
}

static int voxel_pooling(o3l_call *call)
{
    struct voxel_pooling_args args = voxel_pooling_args(call);
    const o3l_array *features = args.features->array;
    bool takes_nearest = args.feature_fn->choice == FEATURE_NEAREST_NEIGHBOR;
    struct pooling pooling;
    const int32_t *nearest = NULL;
    if (group_positions(call, &pooling, args.positions->array, args.voxel_size, NULL) ||
        list_voxel_members(call, &pooling.grouping) ||
        ((takes_nearest || args.position_fn->choice == POSITION_NEAREST_NEIGHBOR) &&
         !(nearest = find_nearest(call, &pooling))) ||
        output_positions(call, &pooling, nearest))
        return O3L_FAILED;

    int64_t count = pooling.grouping.voxels.count;
    int result = O3L_RESULT(voxel_pooling, pooled_features);
    if (takes_nearest)
        return output_chosen_rows(call, result, features, nearest, count);
    o3l_array *pooled = output_rows_like(call, result, features->dtype, features, count);
    if (!pooled)
        return O3L_FAILED;
    struct reduction reduction =
        feature_reduction(&pooling, args.feature_fn->choice, features, pooled);
    return reduce_segments(call, &reduction);
}

/* Far from the origin, rounding can put a centre into another cell. The op's own result, in its own
 * order, is still good. */
static int are_own_centers(o3l_call *call, const struct pooling *pooling, const o3l_array *pooled,
                           bool *own)
{
    int64_t mark = o3l_mark(call), bytes = pooled->size * o3l_item_bytes(pooled->dtype);
    struct voxel_points centers = pooling->points;
    if (!(centers.results = o3l_scratch(call, bytes, 1)) ||
        for_each_piece(call, pooled->shape[0], PICK_VARIANT(cell_centers, call, pooled->dtype),
                       &centers))
        return O3L_FAILED;
    *own = memcmp(centers.results, pooled->data, (size_t)bytes) == 0;
    o3l_release(call, mark);
    return O3L_OK;
}

struct matching {
    struct grouping *grouping;
    int64_t point_count, voxel_count;
    _Atomic int32_t *row_of; /* for each voxel */
    atomic_bool failed;
};

static int fail_for_row(o3l_call *call, int64_t row, const char *place)
{
    return o3l_fail(call, O3L_BAD_VALUE,
                    "pooled_positions must have one row for each occupied cell, but row %" PRId64
                    " lies in %s",
                    row, place);
}

/* Of several rows in one cell, any may stay. */
static int match_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct matching *matching = context;
    for (int64_t row = begin; row < end; row++) {
        int32_t voxel = matching->grouping->voxel_of[matching->point_count + row];
        if (voxel < matching->voxel_count)
            atomic_store_explicit(matching->row_of + voxel, (int32_t)row, memory_order_relaxed);
    }
    return O3L_OK;
}

/* Also makes each row the `first` of its voxel: only its cell is needed, which the row shares. */
static int check_matches(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct matching *matching = context;
    for (int64_t row = begin; row < end; row++) {
        int32_t voxel = matching->grouping->voxel_of[matching->point_count + row];
        if (voxel >= matching->voxel_count || matching->row_of[voxel] != row)
            matching->failed = true;
        matching->grouping->first[row] = (int32_t)(matching->point_count + row);
    }
    return O3L_OK;
}

/* Fails at the first row that is at fault. Marks the cells that it has seen with -1. */
static int report_mismatch(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct matching *matching = context;
    for (int64_t row = begin; row < end; row++) {
        int32_t voxel = matching->grouping->voxel_of[matching->point_count + row];
        if (voxel >= matching->voxel_count)
            return fail_for_row(call, row, "an empty cell");
        if (atomic_exchange(matching->row_of + voxel, -1) < 0)
            return fail_for_row(call, row, "the cell of an earlier row");
    }
    return O3L_OK;
}

static int renumber_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct matching *matching = context;
    int32_t *voxel_of = matching->grouping->voxel_of;
    for (int64_t i = begin; i < end; i++)
        voxel_of[i] = matching->row_of[voxel_of[i]];
    return O3L_OK;
}

/* Groups the pooled positions with the points, and gives each voxel the number of its row. */
static int group_by_pooled_rows(o3l_call *call, struct pooling *pooling)
{
    struct voxel_pooling_grad_args args = voxel_pooling_grad_args(call);
    const o3l_array *pooled = args.pooled_positions->array;
    int64_t rows = pooled->shape[0], points = args.positions->array->shape[0];
    struct grouping *grouping = &pooling->grouping;
    if (group_positions(call, pooling, args.positions->array, args.voxel_size, pooled) != O3L_OK)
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
    bool own = false;
    if (args.position_fn->choice == POSITION_CENTER && are_own_centers(call, pooling, pooled, &own))
        return O3L_FAILED;
    if (own)
        return O3L_OK;
    struct matching matching = {grouping, points, count, o3l_scratch(call, count, sizeof(int32_t)),
                                false};
    if (!matching.row_of || for_each_piece(call, rows, match_rows, &matching) ||
        for_each_piece(call, rows, check_matches, &matching))
        return O3L_FAILED;
    if (matching.failed)
        return serial_for(call, rows, POINTS_PER_TASK, report_mismatch, &matching);
    return for_each_piece(call, points, renumber_points, &matching);
}

/* The gradient of each voxel's row, on its way to the points that gave the row. */
struct routing {
    struct reduction backward;
    void *features;
    const int32_t *voxel_of, *nearest;
};

static int route_to_nearest(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct routing *routing = context;
    int64_t bytes = routing->backward.channels * o3l_item_bytes(routing->backward.dtype);
    const char *from = routing->backward.results;
    char *to = routing->backward.values;
    memset(to + begin * bytes, 0, (size_t)((end - begin) * bytes));
    for (int64_t i = begin; i < end; i++)
        if (routing->nearest[routing->voxel_of[i]] == i)
            memcpy(to + i * bytes, from + routing->voxel_of[i] * bytes, (size_t)bytes);
    return O3L_OK;
}

/* A few voxels at a time, so that their winners take little memory. */
static int route_to_maxima(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct routing *routing = context;
    struct reduction backward = routing->backward;
    int64_t mark = o3l_mark(call), item = o3l_item_bytes(backward.dtype);
    backward.segments.count = end - begin;
    backward.segments.splits += begin;
    backward.results = (char *)backward.results + begin * backward.channels * item;
    backward.winners = o3l_scratch(call, (end - begin) * backward.channels, sizeof(int64_t));
    struct reduction forward = backward;
    forward.values = routing->features;
    forward.results = o3l_scratch(call, (end - begin) * backward.channels, item);
    if (!forward.winners || !forward.results || reduce_segments(call, &forward) ||
        spread_segments(call, &backward))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

static int voxel_pooling_grad(o3l_call *call)
{
    struct voxel_pooling_grad_args args = voxel_pooling_grad_args(call);
    const o3l_array *features = args.features->array;
    int feature_fn = args.feature_fn->choice;
    struct pooling pooling;
    o3l_array *result =
        o3l_output(call, O3L_RESULT(voxel_pooling_grad, out), features->dtype, 2, features->shape);
    if (!result || group_by_pooled_rows(call, &pooling) ||
        list_voxel_members(call, &pooling.grouping))
        return O3L_FAILED;
    struct routing routing = {
        feature_reduction(&pooling, feature_fn, result, args.pooled_features_gradient->array),
        features->data, pooling.grouping.voxel_of, NULL};
    int64_t grain = POINTS_PER_TASK / (features->shape[1] + 1) + 1;
    if (feature_fn == FEATURE_AVERAGE)
        return spread_segments(call, &routing.backward);
    if (feature_fn == FEATURE_MAX)
        return for_each_segment(call, &pooling.grouping.voxels, grain, route_to_maxima, &routing);
    if (!(routing.nearest = find_nearest(call, &pooling)))
        return O3L_FAILED;
    return o3l_parallel_for(call, features->shape[0], grain, route_to_nearest, &routing);
}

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
                 "voxel_size, str position_fn='average', str feature_fn='average', bool "
                 "debug=False) -> (Tensor pooled_positions, Tensor pooled_features)",
    .contract = "T: f32 | f64\n"
                "F: i32 | i64 | f32 | f64\n" POOLING_CONTRACT GROUPING_LIMIT
                "promote features: bool -> f64 if feature_fn == 'average'\n"
                "-> pooled_positions: T[*M, 3]\n"
                "-> pooled_features: F[M, C]\n"
                "bound M <= N\n"
                "gradient features: voxel_pooling_grad(pooled_positions=pooled_positions, "
                "pooled_features_gradient=grad(pooled_features))\n"
                "reduces features\n",
    .doc =
        "Merge the points of each grid cell into one, with their features.\n"
        "\n"
        "The cell of a point is floor(p * (1 / voxel_size)). Ties go to the lower index, and the "
        "mean of integers is cut toward zero. That of booleans is float64. Do not rely on the "
        "order of the voxels.\n" POOLING_DOC "@param debug Changes nothing.\n"
        "@return pooled_positions A point for each occupied cell.\n"
        "@return pooled_features Its features.\n"
        "@see voxel_sample, scatter_reduce, contrib.subsample\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points = [[0.25, 0, 0], [0.75, 0, 0], [3.5, 0, 0]]\n"
        ">>> pooled = ops.voxel_pooling(points, [[-4], [-2], [7]], 1.0, feature_fn='max')\n"
        ">>> pooled.pooled_positions[:, 0], pooled.pooled_features[:, 0]\n"
        "(array([0.5, 3.5]), array([-2,  7]))\n",
    .run = voxel_pooling,
    .names = voxel_pooling_names,
    .choices = {position_fn_choices, feature_fn_choices},
};

const o3l_op voxel_pooling_grad_op = {
    .signature =
        "open3dlike::voxel_pooling_grad(Tensor positions, Tensor features, float "
        "voxel_size, Tensor pooled_positions, Tensor "
        "pooled_features_gradient, str position_fn='average', str feature_fn='average') -> Tensor",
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
    .names = voxel_pooling_grad_names,
    .choices = {position_fn_choices, feature_fn_choices},
};
