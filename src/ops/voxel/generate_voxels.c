/* The op behind spconv's voxel generators. */
#include <math.h>
#include <string.h>

#include "core/arrays.h"
#include "core/cells/grouping.h"

O3L_NAMES(generate_voxels,
          (points, voxel_size, range_min, range_max, max_voxels, max_points, empty_mean),
          (voxels, coords, counts, voxel_ids));

enum { VALUES_PER_TASK = 1 << 17 };

/* The highest float whose cell is below `count`, by bisection: the formula never decreases. */
static double highest_inside(const struct grid *grid, int axis, double count)
{
    double inside = grid->origin[axis], outside = 0x1p128;
    for (;;) {
        double middle = rounded_for(grid, (inside + outside) / 2);
        if (middle <= inside || middle >= outside)
            return inside;
        *(cell_by_formula(grid, axis, middle) < count ? &inside : &outside) = middle;
    }
}

static int set_range(o3l_call *call, struct grid *grid, const o3l_array *lows,
                     const o3l_array *highs, bool *is_empty)
{
    for (int axis = 0; axis < grid->dims; axis++) {
        double low = grid->origin[axis] = real_at(lows, axis), high = real_at(highs, axis);
        double count = round(rounded_for(grid, rounded_for(grid, high - low) / grid->size[axis]));
        if (!(count >= 0 && count < 0x1p31))
            return o3l_fail(
                call, O3L_BAD_VALUE,
                "the range from %.9g to %.9g on axis %d must hold 0 to 2^31 cells, got %g", low,
                high, axis, count);
        grid->limit[axis] = highest_inside(grid, axis, count);
        grid->last_cell[axis] = INFINITY;
        *is_empty |= count == 0;
    }
    return O3L_OK;
}

struct padded_voxels {
    struct grouping grouping;
    const float *points;
    int64_t features, max_points, count;
    bool pads_with_mean;
    float *coordinates, *voxels;
    int32_t *coords, *counts;
    int64_t *ids;
};

static int copy_coordinates(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct padded_voxels padded = *(const struct padded_voxels *)context;
    for (int64_t i = begin, dims = padded.grouping.dims; i < end; i++)
        if (dims == 3)
            memcpy(padded.coordinates + 3 * i, padded.points + i * padded.features,
                   3 * sizeof(float));
        else
            memcpy(padded.coordinates + dims * i, padded.points + i * padded.features,
                   dims * sizeof(float));
    return O3L_OK;
}

/* The points of a voxel beyond the limit are then in no list. */
static int write_ids(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct padded_voxels padded = *(const struct padded_voxels *)context;
    int32_t *voxel_of = padded.grouping.voxel_of;
    for (int64_t i = begin; i < end; i++)
        padded.ids[i] = voxel_of[i] = voxel_of[i] < padded.count ? voxel_of[i] : -1;
    return O3L_OK;
}

static void pad_with_mean(float *rows, int64_t count, int64_t max_points, int64_t features)
{
    for (int64_t feature = 0; feature < features; feature++) {
        double sum = 0;
        for (int64_t i = 0; i < count; i++)
            sum += rows[i * features + feature];
        for (int64_t i = count; i < max_points; i++)
            rows[i * features + feature] = (float)(sum / (double)count);
    }
}

static int write_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct padded_voxels padded = *(const struct padded_voxels *)context;
    const struct grouping grouping = padded.grouping;
    const int64_t features = padded.features, values = padded.max_points * features;
    memset(padded.voxels + begin * values, 0, (end - begin) * values * sizeof(float));
    for (int64_t voxel = begin; voxel < end; voxel++) {
        const int32_t *members = grouping.voxels.members + grouping.voxels.splits[voxel];
        int64_t count = smaller(grouping.voxels.splits[voxel + 1] - grouping.voxels.splits[voxel],
                                padded.max_points);
        float *rows = padded.voxels + voxel * values;
        for (int64_t i = 0; i < count; i++)
            if (features == 4)
                memcpy(rows + 4 * i, padded.points + 4 * (int64_t)members[i], 4 * sizeof(float));
            else
                memcpy(rows + i * features, padded.points + members[i] * features,
                       features * sizeof(float));
        if (padded.pads_with_mean && count)
            pad_with_mean(rows, count, padded.max_points, features);
        padded.counts[voxel] = (int32_t)count;
        for (int axis = 0; axis < grouping.dims; axis++)
            padded.coords[(voxel + 1) * grouping.dims - 1 - axis] =
                (int32_t)cell_at(&grouping, members[0], axis);
    }
    return O3L_OK;
}

static int generate_voxels(o3l_call *call)
{
    struct generate_voxels_args args = generate_voxels_args(call);
    const o3l_array *points = args.points->array;
    int64_t count = points->shape[0];
    int dims = (int)args.voxel_size->array->size;
    struct grid grid = {.dtype = O3L_F32,
                        .precision = O3L_F32,
                        .dims = dims,
                        .divides = true,
                        .bounded = true,
                        .points_name = "points",
                        .size_name = "voxel_size"};
    struct padded_voxels padded = {
        .grouping = {.dims = dims,
                     .items = {1, (int64_t[]){0, count}, NULL},
                     .skips_outside = true},
        .points = points->data,
        .features = points->shape[1],
        .max_points = args.max_points->integer,
        .pads_with_mean = args.empty_mean->integer,
        .coordinates = o3l_scratch(call, count * dims, sizeof(float)),
    };
    struct grouping *grouping = &padded.grouping;
    o3l_array coordinates = {padded.coordinates, points->shape, .size = count * dims};
    bool is_empty = false;
    if (!padded.coordinates || set_cell_size(call, &grid, args.voxel_size) ||
        set_range(call, &grid, args.range_min->array, args.range_max->array, &is_empty) ||
        for_each_piece(call, count, copy_coordinates, &padded) ||
        assign_cells(call, grouping, &grid, &coordinates) || group_points(call, grouping))
        return O3L_FAILED;

    padded.count = grouping->voxels.count =
        smaller(grouping->voxels.count, is_empty ? 0 : args.max_voxels->integer);
    o3l_array *voxels = o3l_output(call, O3L_RESULT(generate_voxels, voxels), O3L_F32, 3,
                                   (int64_t[]){padded.count, padded.max_points, padded.features});
    o3l_array *coords = o3l_output(call, O3L_RESULT(generate_voxels, coords), O3L_I32, 2,
                                   (int64_t[]){padded.count, dims});
    o3l_array *counts =
        o3l_output_1d(call, O3L_RESULT(generate_voxels, counts), O3L_I32, padded.count);
    o3l_array *ids = o3l_output_1d(call, O3L_RESULT(generate_voxels, voxel_ids), O3L_I64, count);
    if (!voxels || !coords || !counts || !ids)
        return O3L_FAILED;
    padded.voxels = voxels->data;
    padded.coords = coords->data;
    padded.counts = counts->data;
    padded.ids = ids->data;
    if (for_each_piece(call, count, write_ids, &padded) || list_voxel_members(call, grouping))
        return O3L_FAILED;
    int64_t grain = VALUES_PER_TASK / (voxels->size / larger(padded.count, 1) + 4) + 1;
    return o3l_parallel_for(call, padded.count, grain, write_voxels, &padded);
}

const o3l_op generate_voxels_op = {
    .signature = "open3dlike::generate_voxels(Tensor points, Tensor voxel_size, Tensor range_min, "
                 "Tensor range_max, int max_voxels, int max_points, bool empty_mean=False) -> "
                 "(Tensor voxels, Tensor coords, Tensor counts, Tensor voxel_ids)",
    .contract = "points: f32[N, F] setting\n"
                "voxel_size: f32[D] setting finite > 0\n"
                "range_min: f32[D] setting finite\n"
                "range_max: f32[D] setting finite\n"
                "max_voxels: >= 0\n"
                "max_points: >= 0\n"
                "require D >= 1 and D <= 8 and D <= F\n" GROUPING_LIMIT
                "-> voxels: f32[*M, max_points, F]\n"
                "-> coords: i32[M, D] >= 0\n"
                "-> counts: i32[M] >= 0\n"
                "-> voxel_ids: i64[N] in [-1, M)\n"
                "bound M <= min(N, max_voxels)\n"
                "internal\n",
    .doc = "Padded voxels of a bounded grid, as spconv makes them.\n"
           "\n"
           "In float32, an axis has round((max - min) / size) cells, and the cell of a point is "
           "floor((p - min) / size). Points outside the grid, or NaN, are dropped. Voxels come in "
           "the order of their first points.\n"
           "@param points A row for each point, with its coordinates first.\n"
           "@param voxel_size The side of a cell on each axis.\n"
           "@param range_min The lowest corner of the grid.\n"
           "@param range_max The highest corner.\n"
           "@param max_voxels So many voxels are kept, the first.\n"
           "@param max_points A voxel keeps this many points, the first.\n"
           "@param empty_mean Pads each voxel with the mean of its points, and not with zeros.\n"
           "@return voxels The rows of each voxel's points.\n"
           "@return coords The cell of each voxel, with the axes reversed.\n"
           "@return counts How many points each voxel keeps.\n"
           "@return voxel_ids The voxel of each point, even if that was full, or -1.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[1.5, 0.5], [9, 9], [1.25, 0.25]]\n"
           ">>> found = ops._internal.generate_voxels(points, [1, 1], [0, 0], [2, 2], 100, 5)\n"
           ">>> found.coords.tolist(), found.counts.tolist(), found.voxel_ids.tolist()\n"
           "([[0, 1]], [2], [0, -1, 0])\n",
    .run = generate_voxels,
    .names = generate_voxels_names,
};
