#include <string.h>

#include "core/even_splits.h"
#include "core/nan_policy.h"
#include "core/segments/segments.h"
#include "furthest.h"

enum { PICKS_PER_TASK = 1 << 16 };

O3L_NAMES(furthest_point_sampling, (points, sample_size), (out));

static int furthest_point_sampling(o3l_call *call)
{
    struct furthest_point_sampling_args args = furthest_point_sampling_args(call);
    const o3l_array *points = args.points->array;
    int64_t shape[] = {points->shape[0], args.sample_size->integer};
    o3l_array *picks =
        o3l_output(call, O3L_RESULT(furthest_point_sampling, out), O3L_I32, 2, shape);
    if (!picks || !picks->size)
        return picks ? O3L_OK : O3L_FAILED;
    struct sampling sampling = {.points = points->data,
                                .dims = points->shape[2],
                                .item_count = shape[0],
                                .point_splits = even_splits(call, shape[0], points->shape[1]),
                                .pick_splits = even_splits(call, shape[0], shape[1]),
                                .picks = picks->data};
    if (!sampling.point_splits || !sampling.pick_splits)
        return O3L_FAILED;
    return PICK_VARIANT(pick_furthest, call, points->dtype)(call, &sampling);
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
           "@see furthest_points, ball_query\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops.furthest_point_sampling([[[0, 0, 0], [1, 0, 0], [9, 0, 0], [5, 0, 0]]], 3)\n"
           "array([[0, 2, 3]], dtype=int32)\n",
    .run = furthest_point_sampling,
    .names = furthest_point_sampling_names,
};

/* From a number, or from one for each item. */
static int64_t value_of_item(const o3l_array *values, int64_t item)
{
    return ((const int64_t *)values->data)[values->rank ? item : 0];
}

/* Sets all that both ragged ops need. Without `may_repeat`, no item gets more room than points. */
static int start_sampling(o3l_call *call, struct sampling *sampling, const o3l_array *points,
                          const o3l_array *row_splits, const o3l_array *counts,
                          const o3l_array *starts, bool may_repeat)
{
    struct segments items;
    if (segments_of_splits(call, &items, row_splits, points->shape[0]) != O3L_OK)
        return O3L_FAILED;
    int64_t *pick_splits = o3l_scratch(call, items.count + 1, sizeof *pick_splits);
    int64_t *first_picks = o3l_scratch(call, items.count, sizeof *first_picks);
    if (!pick_splits || !first_picks)
        return O3L_FAILED;
    pick_splits[0] = 0;
    for (int64_t item = 0; item < items.count; item++) {
        int64_t length = items.splits[item + 1] - items.splits[item];
        int64_t count = counts ? value_of_item(counts, item) : length;
        int64_t start = first_picks[item] = value_of_item(starts, item);
        count = clamped(count, 0, may_repeat ? INT64_MAX : length);
        if (count > INT64_MAX - pick_splits[item])
            return o3l_fail(call, O3L_NO_MEMORY, "cannot hold so many picks");
        if (count && !length)
            return o3l_fail(call, O3L_BAD_VALUE, "cannot pick %lld points from the empty item %lld",
                            (long long)count, (long long)item);
        if (length && (start < 0 || start >= length))
            return o3l_fail(call, O3L_BAD_VALUE,
                            "start must be below the %lld points of item %lld, got %lld",
                            (long long)length, (long long)item, (long long)start);
        pick_splits[item + 1] = pick_splits[item] + count;
    }
    *sampling = (struct sampling){
        .points = points->data,
        .dims = points->shape[1],
        .item_count = items.count,
        .point_splits = items.splits,
        .pick_splits = pick_splits,
        .starts = first_picks,
        .picks = o3l_scratch(call, pick_splits[items.count], sizeof *sampling->picks),
    };
    return sampling->picks ? O3L_OK : O3L_FAILED;
}

/* The picks as results: without gaps, and counting across the batch. */
struct results {
    const struct sampling *sampling;
    const int64_t *splits;
    o3l_array *indices, *distances;
};

static int write_picks(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct results *results = context;
    const struct sampling *sampling = results->sampling;
    int64_t *indices = results->indices->data;
    for (int64_t item = o3l_row_of(results->splits, sampling->item_count, begin); begin < end;
         item++) {
        int64_t from = sampling->pick_splits[item] + begin - results->splits[item];
        int64_t count = smaller(results->splits[item + 1], end) - begin;
        for (int64_t i = 0, origin = sampling->point_splits[item]; i < count; i++)
            indices[begin + i] = origin + sampling->picks[from + i];
        if (results->distances) {
            int64_t bytes = o3l_item_bytes(results->distances->dtype);
            memcpy((char *)results->distances->data + begin * bytes,
                   (const char *)sampling->distances + from * bytes, (size_t)(count * bytes));
        }
        begin += count;
    }
    return O3L_OK;
}

O3L_NAMES(furthest_points, (points, count, min_distance, start, row_splits, nan_policy),
          (indices, row_splits, distances));

static int furthest_points(o3l_call *call)
{
    struct furthest_points_args args = furthest_points_args(call);
    o3l_dtype dtype = args.points->array->dtype;
    struct sampling sampling = {0};
    if (start_sampling(call, &sampling, args.points->array, args.row_splits->array,
                       args.count->array, args.start->array, false) != O3L_OK)
        return O3L_FAILED;
    int64_t items = sampling.item_count;
    o3l_array *row_splits =
        o3l_output_1d(call, O3L_RESULT(furthest_points, row_splits), O3L_I64, items + 1);
    sampling.distances = o3l_scratch(call, sampling.pick_splits[items], o3l_item_bytes(dtype));
    if (!row_splits || !sampling.distances)
        return O3L_FAILED;
    int64_t *splits = row_splits->data;
    sampling.pick_counts = splits + 1;
    sampling.min_distance = args.min_distance->kind == O3L_KIND_NONE ? -1 : args.min_distance->real;
    if (PICK_VARIANT(pick_furthest, call, dtype)(call, &sampling) != O3L_OK)
        return O3L_FAILED;
    splits[0] = 0;
    for (int64_t item = 0; item < items; item++)
        splits[item + 1] += splits[item];
    struct results results = {
        &sampling, splits,
        o3l_output_1d(call, O3L_RESULT(furthest_points, indices), O3L_I64, splits[items]),
        o3l_output_1d(call, O3L_RESULT(furthest_points, distances), dtype, splits[items])};
    if (!results.indices || !results.distances)
        return O3L_FAILED;
    return o3l_parallel_for(call, splits[items], PICKS_PER_TASK, write_picks, &results);
}

const o3l_op furthest_points_op = {
    .signature = "open3dlike::furthest_points(Tensor points, Tensor? count=None, *, "
                 "float? min_distance=None, Tensor start=0, Tensor? row_splits=None, "
                 "str nan_policy='raise') -> (Tensor indices, Tensor row_splits, Tensor distances)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, D] finite unless nan_policy == 'omit'\n"
                "row_splits: splits[B] of N\n"
                "count: i64[] | [B] >= 0\n"
                "min_distance: T >= 0\n"
                "start: i64[] | [B] >= 0\n"
                "require given(count) or given(min_distance)\n"
                "require D >= 1 and N < 2147483648\n"
                "-> indices: i64[*K] in [0, N)\n"
                "-> row_splits: splits[B] of K\n"
                "-> distances: T[K]\n"
                "bound K <= N\n",
    .doc =
        "Downsample a cloud evenly, by furthest (farthest) point sampling.\n"
        "\n"
        "Each pick is the point furthest from all earlier picks, and ties go to the lower index. "
        "The result is exact. No point is picked twice, so an item gives at most its length, "
        "and duplicates come last.\n"
        "@param points Positions or features, in any dimension.\n"
        "@param count Stop after this many picks: a number, or one for each batch item.\n"
        "@param min_distance Stop once every point is within this distance of a pick. The picks "
        "are then further apart than this, as in Poisson disk sampling.\n"
        "@param start The first pick, counted within its item: a number, or one for each item. "
        "If that row is omitted, the next one is taken.\n"
        "@param row_splits Divides the points into batch items. None is one item.\n" NAN_POLICY_DOC
        "@return indices The picks in their order, as rows of `points`.\n"
        "@return row_splits Item i owns the picks from splits[i] up to splits[i + 1].\n"
        "@return distances How far each pick is from the earlier ones; inf for the first.\n"
        "@see voxel_sample, furthest_point_sampling\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> picks = ops.furthest_points([[0, 0], [1, 0], [9, 0], [5, 0]], min_distance=2)\n"
        ">>> picks.indices, picks.distances\n"
        "(array([0, 2, 3]), array([inf,  9.,  4.]))\n",
    .run = furthest_points,
    .names = furthest_points_names,
    .choices = {nan_policy_choices},
};

O3L_NAMES(padded_furthest_points, (points, counts, start, row_splits), (out));

static int padded_furthest_points(o3l_call *call)
{
    struct padded_furthest_points_args args = padded_furthest_points_args(call);
    struct sampling sampling = {0};
    if (start_sampling(call, &sampling, args.points->array, args.row_splits->array,
                       args.counts->array, args.start->array, true) != O3L_OK)
        return O3L_FAILED;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): o3l_fail never returns O3L_OK. */
    int64_t total = sampling.pick_splits[sampling.item_count];
    struct results results = {
        &sampling, sampling.pick_splits,
        o3l_output_1d(call, O3L_RESULT(padded_furthest_points, out), O3L_I64, total), NULL};
    if (!results.indices ||
        PICK_VARIANT(pick_furthest, call, args.points->array->dtype)(call, &sampling) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, total, PICKS_PER_TASK, write_picks, &results);
}

const o3l_op padded_furthest_points_op = {
    .signature = "open3dlike::padded_furthest_points(Tensor points, Tensor counts, Tensor start=0, "
                 "Tensor? row_splits=None) -> Tensor",
    .contract = "T: f32 | f64\n"
                "points: T[N, D]\n"
                "row_splits: splits[B] of N\n"
                "counts: i64[] | [B] >= 0\n"
                "start: i64[] | [B] >= 0\n"
                "require D >= 1 and N < 2147483648\n"
                "-> out: i64[*K] in [0, N)\n"
                "internal\n",
    .doc = "Pick exactly so many furthest points from each item, as the CUDA packages do.\n"
           "\n"
           "Once every distinct position is taken, an item repeats its first row. A row that is "
           "not finite is passed over.\n"
           "@param points Positions or features, in any dimension.\n"
           "@param counts How many to pick: a number, or one for each item. 0 for an empty item.\n"
           "@param start The first pick, counted within its item.\n"
           "@param row_splits Divides the points into batch items. None is one item.\n"
           "@return out The picks of one item after another, as rows of `points`.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.padded_furthest_points([[0], [1], [9]], 5)\n"
           "array([0, 2, 1, 0, 0])\n",
    .run = padded_furthest_points,
    .names = padded_furthest_points_names,
};
