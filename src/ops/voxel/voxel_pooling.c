#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

#include "core/cells/positions.h"
#include "core/nan_policy.h"
#include "core/segments/reduction.h"

O3L_NAMES(voxel_pooling,
          (positions, features, voxel_size, position_fn, feature_fn, debug, nan_policy),
          (pooled_positions, pooled_features));
O3L_NAMES(voxel_pooling_grad,
          (positions, features, voxel_size, pooled_positions, pooled_features_gradient, position_fn,
           feature_fn, nan_policy),
          (out));
O3L_NAMES(voxel_pooling_positions_grad,
          (positions, voxel_size, pooled_positions, pooled_positions_gradient, position_fn,
           nan_policy),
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
                           const o3l_value *size, const o3l_array *pooled, int nan_policy)
{
    *pooling = (struct pooling){
        .grid = {.dtype = positions->dtype,
                 .precision = positions->dtype,
                 .dims = 3,
                 .may_be_wide = true,
                 .points_name = "positions",
                 .size_name = "voxel_size"},
        .grouping = {.items = {1, pooling->item_splits, NULL},
                     .skips_outside = nan_policy == NAN_OMIT},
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

static int64_t channels_of(const o3l_array *rows)
{
    return rows->size ? rows->size / rows->shape[0] : 0;
}

static struct reduction feature_reduction(const struct pooling *pooling, int feature_fn,
                                          const o3l_array *rows, const o3l_array *pooled_rows)
{
    return (struct reduction){.segments = pooling->grouping.voxels,
                              .reducer = feature_fn == FEATURE_MAX ? REDUCE_MAX : REDUCE_MEAN,
                              .dtype = rows->dtype,
                              .channels = channels_of(rows),
                              .values = rows->data,
                              .results = pooled_rows->data,
                              .no_winner = -1};
}

static int voxel_pooling(o3l_call *call)
{
    struct voxel_pooling_args args = voxel_pooling_args(call);
    const o3l_array *features = args.features->array;
    bool takes_nearest = features && args.feature_fn->choice == FEATURE_NEAREST_NEIGHBOR;
    struct pooling pooling;
    const int32_t *nearest = NULL;
    if (group_positions(call, &pooling, args.positions->array, args.voxel_size, NULL,
                        args.nan_policy->choice) ||
        list_voxel_members(call, &pooling.grouping) ||
        ((takes_nearest || args.position_fn->choice == POSITION_NEAREST_NEIGHBOR) &&
         !(nearest = find_nearest(call, &pooling))) ||
        output_positions(call, &pooling, nearest))
        return O3L_FAILED;

    int64_t count = pooling.grouping.voxels.count;
    int result = O3L_RESULT(voxel_pooling, pooled_features);
    if (!features)
        return o3l_output(call, result, O3L_F64, 2, (int64_t[]){count, 0}) ? O3L_OK : O3L_FAILED;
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
        if (voxel >= 0 && voxel < matching->voxel_count)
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
        if (voxel < 0 || voxel >= matching->voxel_count || matching->row_of[voxel] != row)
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
        if (voxel < 0 || voxel >= matching->voxel_count)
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
        voxel_of[i] = voxel_of[i] < 0 ? -1 : matching->row_of[voxel_of[i]];
    return O3L_OK;
}

/* The arguments that the two gradients share. */
struct pooled_cloud {
    const o3l_array *positions, *pooled_positions;
    const o3l_value *voxel_size;
    int position_fn, nan_policy;
};
#define POOLED_CLOUD(args)                                                                         \
    (struct pooled_cloud)                                                                          \
    {                                                                                              \
        (args).positions->array, (args).pooled_positions->array, (args).voxel_size,                \
            (args).position_fn->choice, (args).nan_policy->choice                                  \
    }

/* Groups the pooled positions with the points, and gives each voxel the number of its row. */
static int group_by_pooled_rows(o3l_call *call, struct pooling *pooling, struct pooled_cloud cloud)
{
    const o3l_array *pooled = cloud.pooled_positions;
    int64_t rows = pooled->shape[0], points = cloud.positions->shape[0];
    struct grouping *grouping = &pooling->grouping;
    if (group_positions(call, pooling, cloud.positions, cloud.voxel_size, pooled, cloud.nan_policy))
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
    if (cloud.position_fn == POSITION_CENTER && are_own_centers(call, pooling, pooled, &own))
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
        if (routing->voxel_of[i] >= 0 && routing->nearest[routing->voxel_of[i]] == i)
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

/* Sets `result`, the gradient of `rows`, from that of the rows pooled by `feature_fn`. */
static int route_gradient(o3l_call *call, struct pooled_cloud cloud, int feature_fn,
                          const o3l_array *rows, const o3l_array *gradient, o3l_array *result)
{
    struct pooling pooling;
    const struct segments *voxels = &pooling.grouping.voxels;
    if (group_by_pooled_rows(call, &pooling, cloud) || list_voxel_members(call, &pooling.grouping))
        return O3L_FAILED;
    struct routing routing = {feature_reduction(&pooling, feature_fn, result, gradient), rows->data,
                              pooling.grouping.voxel_of, NULL};
    int64_t grain = POINTS_PER_TASK / (channels_of(rows) + 1) + 1;
    if (feature_fn == FEATURE_AVERAGE)
        return spread_to_all_rows(call, &routing.backward, rows->shape[0]);
    if (feature_fn == FEATURE_NEAREST_NEIGHBOR) {
        if (!(routing.nearest = find_nearest(call, &pooling)))
            return O3L_FAILED;
        return o3l_parallel_for(call, rows->shape[0], grain, route_to_nearest, &routing);
    }
    if (voxels->splits[voxels->count] < rows->shape[0] &&
        o3l_zero(call, result->data, result->size * o3l_item_bytes(result->dtype)))
        return O3L_FAILED;
    return for_each_segment(call, voxels, grain, route_to_maxima, &routing);
}

static int voxel_pooling_grad(o3l_call *call)
{
    struct voxel_pooling_grad_args args = voxel_pooling_grad_args(call);
    const o3l_array *features = args.features->array;
    o3l_array *result = o3l_output(call, O3L_RESULT(voxel_pooling_grad, out), features->dtype,
                                   features->rank, features->shape);
    if (!result)
        return O3L_FAILED;
    return route_gradient(call, POOLED_CLOUD(args), args.feature_fn->choice, features,
                          args.pooled_features_gradient->array, result);
}

static int voxel_pooling_positions_grad(o3l_call *call)
{
    struct voxel_pooling_positions_grad_args args = voxel_pooling_positions_grad_args(call);
    const o3l_array *positions = args.positions->array;
    o3l_array *result =
        o3l_output(call, O3L_RESULT(voxel_pooling_positions_grad, out),
                   args.pooled_positions_gradient->array->dtype, 2, positions->shape);
    if (!result)
        return O3L_FAILED;
    if (args.position_fn->choice == POSITION_CENTER)
        return o3l_zero(call, result->data, result->size * o3l_item_bytes(result->dtype));
    bool is_mean = args.position_fn->choice == POSITION_AVERAGE;
    return route_gradient(call, POOLED_CLOUD(args),
                          is_mean ? FEATURE_AVERAGE : FEATURE_NEAREST_NEIGHBOR, positions,
                          args.pooled_positions_gradient->array, result);
}

#define POOLING_CONTRACT                                                                           \
    "nan_policy: 'raise' | 'omit'\n"                                                               \
    "positions: T[N, 3] finite unless nan_policy == 'omit'\n"                                      \
    "features: F[N, ...]\n"                                                                        \
    "voxel_size: T finite > 0\n"                                                                   \
    "position_fn: 'average' | 'nearest_neighbor' | 'center'\n"                                     \
    "feature_fn: 'average' | 'nearest_neighbor' | 'max'\n"
#define POOLING_DOC                                                                                \
    "@param positions The points.\n"                                                               \
    "@param features A number or a row for each point.\n"                                          \
    "@param voxel_size The side of a cell.\n"                                                      \
    "@param position_fn The mean, the point nearest the cell's centre, or that centre.\n"          \
    "@param feature_fn The mean, the row of the point nearest the centre, or the maximum of each " \
    "channel.\n" NAN_POLICY_DOC

const o3l_op voxel_pooling_op = {
    .signature = "open3dlike::voxel_pooling(Tensor positions, Tensor? features, float "
                 "voxel_size, str position_fn='average', str feature_fn='average', bool "
                 "debug=False, *, str nan_policy='raise') -> (Tensor pooled_positions, Tensor "
                 "pooled_features)",
    .contract =
        "T: f32 | f64\n"
        "F: i32 | i64 | f32 | f64\n" POOLING_CONTRACT GROUPING_LIMIT
        "promote features: bool | u8 | i8 | u16 | i16 | u32 | u64 -> f64 "
        "if feature_fn == 'average'\n"
        "-> pooled_positions: T[*M, 3]\n"
        "-> pooled_features: F[M, ...] if given(features) else [M, 0]\n"
        "bound M <= N\n"
        "gradient features: voxel_pooling_grad(pooled_positions=pooled_positions, "
        "pooled_features_gradient=grad(pooled_features))\n"
        "gradient positions: voxel_pooling_positions_grad(pooled_positions=pooled_positions, "
        "pooled_positions_gradient=grad(pooled_positions))\n"
        "reduces features\n",
    .doc =
        "Merge the points of each grid cell into one, with their features.\n"
        "\n"
        "The cell of a point is floor(p * (1 / voxel_size)). Ties go to the lower index, and the "
        "mean of int32 or int64 features is cut toward zero, as in Open3D. That of other integers "
        "and of booleans is float64. Do not rely on the "
        "order of the voxels.\n" POOLING_DOC "@param debug Changes nothing.\n"
        "@return pooled_positions A point for each occupied cell.\n"
        "@return pooled_features Its features, or a row of no columns if `features` is None.\n"
        "@see voxel_sample, scatter_reduce, contrib.subsample\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points = [[0.25, 0, 0], [0.75, 0, 0], [3.5, 0, 0]]\n"
        ">>> pooled = ops.voxel_pooling(points, [[-4], [-2], [7]], 1.0, feature_fn='max')\n"
        ">>> pooled.pooled_positions[:, 0], pooled.pooled_features[:, 0]\n"
        "(array([0.5, 3.5]), array([-2,  7]))\n",
    .run = voxel_pooling,
    .names = voxel_pooling_names,
    .choices = {position_fn_choices, feature_fn_choices, nan_policy_choices},
};

const o3l_op voxel_pooling_grad_op = {
    .signature = "open3dlike::voxel_pooling_grad(Tensor positions, Tensor features, float "
                 "voxel_size, Tensor pooled_positions, Tensor "
                 "pooled_features_gradient, str position_fn='average', str feature_fn='average', "
                 "*, str nan_policy='raise') -> Tensor",
    .contract = "T: f32 | f64\n"
                "F: f32 | f64\n" POOLING_CONTRACT "pooled_positions: T[M, 3] setting finite\n"
                "pooled_features_gradient: F[M, ...]\n"
                "require N + M < 2147483648\n"
                "-> out: F[N, ...]\n",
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
    .choices = {position_fn_choices, feature_fn_choices, nan_policy_choices},
};

const o3l_op voxel_pooling_positions_grad_op = {
    .signature = "open3dlike::voxel_pooling_positions_grad(Tensor positions, float voxel_size, "
                 "Tensor pooled_positions, Tensor pooled_positions_gradient, "
                 "str position_fn='average', *, str nan_policy='raise') -> Tensor",
    .contract = "T: f32 | f64\n"
                "G: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "positions: T[N, 3] finite unless nan_policy == 'omit'\n"
                "voxel_size: T finite > 0\n"
                "position_fn: 'average' | 'nearest_neighbor' | 'center'\n"
                "pooled_positions: T[M, 3] setting finite\n"
                "pooled_positions_gradient: G[M, 3]\n"
                "require N + M < 2147483648\n"
                "-> out: G[N, 3]\n"
                "internal\n",
    .doc =
        "The gradient of voxel_pooling with respect to its positions.\n"
        "\n"
        "Each point stays in its cell, so a cell's centre gives no gradient.\n"
        "@param positions The points.\n"
        "@param voxel_size The side of a cell.\n"
        "@param pooled_positions One point in each occupied cell, in any order.\n"
        "@param pooled_positions_gradient The gradient of each of those.\n"
        "@param position_fn As it was given to the op.\n" NAN_POLICY_DOC
        "@return out The gradient of each point.\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points, mean = [[0.25, 0, 0], [0.75, 0, 0]], [[0.5, 0, 0]]\n"
        ">>> ops._internal.voxel_pooling_positions_grad(points, 1.0, mean, [[3.0, 0, 0]])[:, 0]\n"
        "array([1.5, 1.5])\n",
    .run = voxel_pooling_positions_grad,
    .names = voxel_pooling_positions_grad_names,
    .choices = {position_fn_choices, nan_policy_choices},
};
