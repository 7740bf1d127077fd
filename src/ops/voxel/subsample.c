/* The two ops behind contrib.subsample and contrib.subsample_batch, and their gradient. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "core/arrays.h"
#include "core/cells/positions.h"
#include "core/cells/representatives.h"
#include "core/segments/reduction.h"

O3L_NAMES(subsample, (points, features, classes, sampleDl, verbose), (points, features, classes));
O3L_NAMES(subsample_batch, (points, batches, features, classes, sampleDl, method, max_p, verbose),
          (points, batches, features, classes));
O3L_NAMES(subsample_grad, (points, gradient, sampleDl, batches, max_p), (out));
O3L_CHOICES(method, METHOD_BARYCENTERS);

/* So many cells from the origin, a float tells a point's place only to an eighth of a cell. */
static const double FAR_CELLS = 0x1p20;

struct subsampling {
    const o3l_array *points, *features, *classes;
    const o3l_value *size;
    int64_t limit; /* of voxels in an item */
    int points_result, features_result, classes_result;
    struct grid grid;
    struct grouping grouping;
};

static void set_origin(struct grid *grid, const struct bounds *bounds)
{
    for (int axis = 0; axis < 3; axis++) {
        double size = grid->size[axis];
        double cell = floor(rounded_for(grid, bounds->low[axis] * rounded_for(grid, 1 / size)));
        grid->origin[axis] = rounded_for(grid, cell * size);
    }
}

/* Subtracting an origin that is far both from zero and from a point loses the point's last digits.
 */
static bool origin_is_far(const struct grid *grid, const struct bounds *bounds)
{
    bool is_far = false;
    for (int axis = 0; axis < 3; axis++) {
        double origin = grid->origin[axis];
        is_far |=
            fmin(fabs(origin), fabs(bounds->high[axis] - origin)) >= FAR_CELLS * grid->size[axis];
    }
    return is_far;
}

/* Each item has a grid of its own, which starts at the cell of its lowest coordinates. */
static int assign_item_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct subsampling *subsampling = context;
    const int64_t *splits = subsampling->grouping.items.splits;
    const void *points = subsampling->points->data;
    for (int64_t item = begin; item < end; item++) {
        struct grid grid = subsampling->grid;
        struct bounds bounds;
        if (find_bounds(call, points, grid.dtype, splits[item], splits[item + 1], &bounds))
            return O3L_FAILED;
        set_origin(&grid, &bounds);
        if (origin_is_far(&grid, &bounds)) {
            grid.precision = O3L_F64;
            set_origin(&grid, &bounds);
        }
        if (find_cells(call, &grid, points, subsampling->grouping.cells, splits[item],
                       splits[item + 1]))
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* Equal pairs of a voxel and a label are found like equal cells, and then counted. */
struct label_counts {
    const struct grouping *grouping;
    const o3l_array *classes;
    int32_t
        *pairs; /* for each place in the list of members: its voxel, and its label in two words */
    int32_t *counts; /* as count_equal_rows gives them */
    int32_t *modes;  /* for each voxel, a member with its most frequent label */
};

static int write_pairs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct label_counts labels = *(const struct label_counts *)context;
    for (int64_t place = begin; place < end; place++) {
        int32_t member = labels.grouping->voxels.members[place];
        int64_t label = integer_at(labels.classes, member);
        labels.pairs[3 * place] = labels.grouping->voxel_of[member];
        memcpy(labels.pairs + 3 * place + 1, &label, sizeof label);
    }
    return O3L_OK;
}

static int find_modes(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct label_counts labels = *(const struct label_counts *)context;
    const struct segments voxels = labels.grouping->voxels;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        int64_t most = 0, best_label = INT64_MIN, best_place = 0;
        for (int64_t place = voxels.splits[voxel]; place < voxels.splits[voxel + 1]; place++) {
            int64_t label, count = -labels.counts[place]; /* positive only where a pair is new */
            memcpy(&label, labels.pairs + 3 * place + 1, sizeof label);
            bool is_better = count + (label < best_label) > most;
            most = is_better ? count : most;
            best_label = is_better ? label : best_label;
            best_place = is_better ? place : best_place;
            if (o3l_poll_step(call, place))
                return O3L_FAILED;
        }
        labels.modes[voxel] = voxels.members[best_place];
    }
    return O3L_OK;
}

static int output_classes(o3l_call *call, const struct subsampling *subsampling)
{
    const struct grouping *grouping = &subsampling->grouping;
    const struct segments *voxels = &grouping->voxels;
    int64_t count = voxels->splits[voxels->count];
    /* The pairs take the memory of the cells, which are no longer needed. */
    struct label_counts labels = {grouping, subsampling->classes, grouping->cells,
                                  .modes = o3l_scratch(call, voxels->count, sizeof(int32_t))};
    struct segments all = {1, (int64_t[]){0, count}, NULL};
    if (!labels.modes || for_each_piece(call, count, write_pairs, &labels) ||
        !(labels.counts = count_equal_rows(call, labels.pairs, 3, &all)) ||
        for_each_segment(call, voxels, POINTS_PER_TASK / 2, find_modes, &labels))
        return O3L_FAILED;
    return output_chosen_rows(call, subsampling->classes_result, subsampling->classes, labels.modes,
                              voxels->count);
}

static int output_features(o3l_call *call, const struct subsampling *subsampling)
{
    const o3l_array *features = subsampling->features;
    const struct segments voxels = subsampling->grouping.voxels;
    o3l_array *means = output_rows_like(call, subsampling->features_result, features->dtype,
                                        features, voxels.count);
    if (!means)
        return O3L_FAILED;
    return reduce_segments(call, &(struct reduction){voxels, REDUCE_MEAN, features->dtype,
                                                     features->shape[1], .values = features->data,
                                                     .results = means->data});
}

static int group_items(o3l_call *call, struct subsampling *subsampling)
{
    const o3l_array *points = subsampling->points;
    struct grouping *grouping = &subsampling->grouping;
    subsampling->grid = (struct grid){.dtype = points->dtype,
                                      .precision = points->dtype,
                                      .dims = 3,
                                      .divides = true,
                                      .points_name = "points",
                                      .size_name = "sampleDl"};
    grouping->dims = 3;
    if (set_cell_size(call, &subsampling->grid, subsampling->size) ||
        !(grouping->cells = o3l_scratch(call, points->size, sizeof(int32_t))) ||
        for_each_segment(call, &grouping->items, POINTS_PER_TASK, assign_item_cells, subsampling) ||
        group_points(call, grouping) || list_voxel_members(call, grouping))
        return O3L_FAILED;
    return keep_first_voxels(call, grouping, subsampling->limit);
}

static int subsample_items(o3l_call *call, struct subsampling *subsampling)
{
    const o3l_array *points = subsampling->points;
    struct grouping *grouping = &subsampling->grouping;
    if (group_items(call, subsampling) != O3L_OK)
        return O3L_FAILED;
    o3l_array *means = output_rows_like(call, subsampling->points_result, points->dtype, points,
                                        grouping->voxels.count);
    if (!means ||
        for_each_voxel(call, PICK_VARIANT(mean_positions, call, points->dtype),
                       (struct voxel_points){grouping, &subsampling->grid, points->data, NULL},
                       means->data) ||
        (subsampling->features && output_features(call, subsampling)))
        return O3L_FAILED;
    return subsampling->classes ? output_classes(call, subsampling) : O3L_OK;
}

static int subsample(o3l_call *call)
{
    struct subsample_args args = subsample_args(call);
    struct subsampling subsampling = {
        .points = args.points->array,
        .features = args.features->array,
        .classes = args.classes->array,
        .size = args.sampleDl,
        .limit = INT64_MAX,
        .points_result = O3L_RESULT(subsample, points),
        .features_result = O3L_RESULT(subsample, features),
        .classes_result = O3L_RESULT(subsample, classes),
        .grouping.items = {1, (int64_t[]){0, args.points->array->shape[0]}, NULL},
    };
    return subsample_items(call, &subsampling);
}

/* In scratch memory, or NULL on failure. */
static int64_t *splits_of_lengths(o3l_call *call, const o3l_array *lengths, int64_t count)
{
    int64_t *splits = o3l_scratch(call, lengths->size + 1, sizeof *splits);
    if (!splits)
        return NULL;
    splits[0] = 0;
    for (int64_t i = 0; i < lengths->size; i++)
        splits[i + 1] = splits[i] + clamped(integer_at(lengths, i), 0, count - splits[i]);
    return splits;
}

static int64_t limit_of(const o3l_value *max_p)
{
    return max_p->integer < 1 ? INT64_MAX : max_p->integer;
}

static int subsample_batch(o3l_call *call)
{
    struct subsample_batch_args args = subsample_batch_args(call);
    const o3l_array *lengths = args.batches->array;
    int64_t *splits = splits_of_lengths(call, lengths, args.points->array->shape[0]);
    o3l_array *new_lengths =
        o3l_output_1d(call, O3L_RESULT(subsample_batch, batches), lengths->dtype, lengths->size);
    if (!splits || !new_lengths)
        return O3L_FAILED;
    struct subsampling subsampling = {
        .points = args.points->array,
        .features = args.features->array,
        .classes = args.classes->array,
        .size = args.sampleDl,
        .limit = limit_of(args.max_p),
        .points_result = O3L_RESULT(subsample_batch, points),
        .features_result = O3L_RESULT(subsample_batch, features),
        .classes_result = O3L_RESULT(subsample_batch, classes),
        .grouping.items = {lengths->size, splits, NULL},
    };
    if (subsample_items(call, &subsampling) != O3L_OK)
        return O3L_FAILED;
    const int64_t *voxel_splits = subsampling.grouping.item_splits;
    for (int64_t i = 0; i < lengths->size; i++) {
        int64_t length = voxel_splits[i + 1] - voxel_splits[i];
        if (lengths->dtype == O3L_I32)
            ((int32_t *)new_lengths->data)[i] = (int32_t)length;
        else
            ((int64_t *)new_lengths->data)[i] = length;
    }
    return O3L_OK;
}

static int subsample_grad(o3l_call *call)
{
    struct subsample_grad_args args = subsample_grad_args(call);
    const o3l_array *lengths = args.batches->array, *gradient = args.gradient->array;
    int64_t count = args.points->array->shape[0];
    struct segments items = {1, (int64_t[]){0, count}, NULL};
    if (lengths)
        items = (struct segments){lengths->size, splits_of_lengths(call, lengths, count), NULL};
    struct subsampling subsampling = {.points = args.points->array,
                                      .size = args.sampleDl,
                                      .limit = limit_of(args.max_p),
                                      .grouping.items = items};
    o3l_array *out =
        output_rows_like(call, O3L_RESULT(subsample_grad, out), gradient->dtype, gradient, count);
    if (!items.splits || !out || group_items(call, &subsampling))
        return O3L_FAILED;
    struct reduction backward = {
        subsampling.grouping.voxels, REDUCE_MEAN,         gradient->dtype,
        gradient->shape[1],          .values = out->data, .results = gradient->data};
    if (gradient->shape[0] != backward.segments.count)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "gradient must have a row for each of the %" PRId64 " cells, got %" PRId64,
                        backward.segments.count, gradient->shape[0]);
    return spread_to_all_rows(call, &backward, count);
}

#define SUBSAMPLE_CONTRACT                                                                         \
    "T: f32 | f64\n"                                                                               \
    "F: f32 | f64\n"                                                                               \
    "K: u8 | i8 | u16 | i16 | u32 | i32 | i64\n"                                                   \
    "points: T[N, 3] finite\n"                                                                     \
    "features: F[N, C]\n"                                                                          \
    "classes: K[N]\n"                                                                              \
    "sampleDl: T finite > 0\n" GROUPING_LIMIT "-> points: T[*M, 3]\n"                              \
    "-> features: F[M, C]\n"                                                                       \
    "-> classes: K[M]\n"                                                                           \
    "bound M <= N\n"                                                                               \
    "gradient points: subsample_grad(gradient=grad(points))\n"                                     \
    "gradient features: subsample_grad(gradient=grad(features))\n"                                 \
    "internal\n"
#define SUBSAMPLE_DOC                                                                              \
    "@param points The points.\n"                                                                  \
    "@param features A row for each point.\n"                                                      \
    "@param classes A label for each point.\n"                                                     \
    "@param sampleDl The side of a cell.\n"                                                        \
    "@param verbose Changes nothing.\n"                                                            \
    "@return points The mean point of each occupied cell.\n"                                       \
    "@return features Its mean features.\n"                                                        \
    "@return classes Its most frequent label, and of those the smallest.\n"

const o3l_op subsample_op = {
    .signature =
        "open3dlike::subsample(Tensor points, Tensor? features=None, Tensor? classes=None, "
        "float sampleDl=0.1, int verbose=0) -> (Tensor points, Tensor? features, Tensor? "
        "classes)",
    .contract = SUBSAMPLE_CONTRACT,
    .doc = "The op behind contrib.subsample.\n" SUBSAMPLE_DOC "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.subsample([[0.25, 0, 0], [0.75, 0, 0]], sampleDl=1).points\n"
           "array([[0.5, 0. , 0. ]])\n",
    .run = subsample,
    .names = subsample_names,
};

const o3l_op subsample_batch_op = {
    .signature =
        "open3dlike::subsample_batch(Tensor points, Tensor batches, Tensor? features=None, "
        "Tensor? classes=None, float sampleDl=0.1, str method='barycenters', int max_p=0, "
        "int verbose=0) -> (Tensor points, Tensor batches, Tensor? features, Tensor? "
        "classes)",
    .contract = SUBSAMPLE_CONTRACT "L: i32 | i64\n"
                                   "batches: L[B] >= 0 sum N\n"
                                   "method: 'barycenters'\n"
                                   "-> batches: L[B] >= 0 sum M\n",
    .doc = "The op behind contrib.subsample_batch.\n" SUBSAMPLE_DOC
           "@param batches How many points each item has.\n"
           "@param method There is only this one.\n"
           "@param max_p If positive, an item keeps this many cells, those met first.\n"
           "@return batches How many cells each item has.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.subsample_batch([[0, 0, 0]] * 3, [2, 0, 1]).batches\n"
           "array([1, 0, 1])\n",
    .run = subsample_batch,
    .names = subsample_batch_names,
    .choices = {method_choices},
};

const o3l_op subsample_grad_op = {
    .signature = "open3dlike::subsample_grad(Tensor points, Tensor gradient, float sampleDl=0.1, "
                 "Tensor? batches=None, int max_p=0) -> Tensor",
    .contract = "T: f32 | f64\n"
                "G: f32 | f64\n"
                "points: T[N, 3] finite\n"
                "gradient: G[M, C]\n"
                "sampleDl: T finite > 0\n"
                "batches: i32 | i64 [B] >= 0 sum N\n" GROUPING_LIMIT "-> out: G[N, C]\n"
                "internal\n",
    .doc = "The gradient of the points or of the features of subsample and subsample_batch.\n"
           "@param points The points that it was given.\n"
           "@param gradient The gradient of the mean points, or of the mean features.\n"
           "@param sampleDl As it was given.\n"
           "@param batches As they were given.\n"
           "@param max_p As it was given.\n"
           "@return out A row for each point.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.subsample_grad([[0.25, 0, 0], [0.75, 0, 0]], [[3.0]], 1).tolist()\n"
           "[[1.5], [1.5]]\n",
    .run = subsample_grad,
    .names = subsample_grad_names,
};
