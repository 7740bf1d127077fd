#include <float.h>
#include <math.h>

#include "core/arrays.h"
#include "core/cells/cell_sort.h"
#include "core/cells/grouping.h"

O3L_NAMES(voxelize,
          (points, row_splits, voxel_size, points_range_min, points_range_max, max_points_per_voxel,
           max_voxels),
          (voxel_coords, voxel_point_indices, voxel_point_row_splits, voxel_batch_splits));

static double half_ulp(const struct grid *grid, double value)
{
    int digits = grid->dtype == O3L_F32 ? FLT_MANT_DIG : DBL_MANT_DIG;
    return value == 0 ? 0 : ldexp(1, ilogb(value) - digits);
}

/* G - 1 if the range is a whole number G of cells, as far as the rounding of its ends and of the
 * size lets one tell. Otherwise no limit. */
static double last_cell_below_limit(const struct grid *grid, int axis)
{
    double low = grid->origin[axis], high = grid->limit[axis], size = grid->size[axis];
    double cells = (high - low) / size, whole = round(cells);
    if (whole < 1 || whole > INT32_MAX)
        return INFINITY;
    double slack =
        (half_ulp(grid, low) + half_ulp(grid, high)) / size + 3 * half_ulp(grid, 1) * cells;
    if (fabs(cells - whole) > slack)
        return INFINITY;
    double last = rounded_for(grid, whole - 1);
    return last < whole ? last : nextafterf((float)last, 0);
}

static int set_range(o3l_call *call, struct grid *grid, const o3l_array *lows,
                     const o3l_array *highs)
{
    for (int axis = 0; axis < grid->dims; axis++) {
        double low = real_at(lows, axis), high = real_at(highs, axis);
        if (!(high >= low))
            return o3l_fail(call, O3L_BAD_VALUE,
                            "points_range_max must be >= points_range_min, got %.9g against %.9g "
                            "at [%d]",
                            high, low, axis);
        grid->origin[axis] = low;
        /* An infinite point is in no range. */
        grid->limit[axis] = fmin(high, grid->dtype == O3L_F32 ? FLT_MAX : DBL_MAX);
        grid->last_cell[axis] = last_cell_below_limit(grid, axis);
    }
    return O3L_OK;
}

/* What the limits leave of the sorted voxels. */
struct kept_voxels {
    struct cell_sort sort;
    int64_t count, max_points;
    const int64_t *all_splits, *all_item_splits; /* before the limits */
    int64_t *starts;                             /* for each voxel, the place of its first record */
    int64_t *splits, *item_splits, *indices;
    int32_t *coords;
};

static int count_kept_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct kept_voxels *kept = context;
    int64_t limit = voxelize_args(call).max_voxels->integer;
    for (int64_t item = begin; item < end; item++)
        kept->item_splits[item + 1] =
            smaller(kept->all_item_splits[item + 1] - kept->all_item_splits[item], limit);
    return O3L_OK;
}

static int count_kept_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct kept_voxels kept = *(const struct kept_voxels *)context;
    for (int64_t item = o3l_row_of(kept.item_splits, kept.sort.items.count, begin); begin < end;
         item++) {
        const int64_t *all_splits =
            kept.all_splits + (kept.all_item_splits[item] - kept.item_splits[item]);
        for (int64_t stop = smaller(kept.item_splits[item + 1], end); begin < stop; begin++) {
            kept.starts[begin] = all_splits[begin];
            kept.splits[begin + 1] =
                smaller(all_splits[begin + 1] - all_splits[begin], kept.max_points);
        }
    }
    return O3L_OK;
}

static int output_point_splits(o3l_call *call, struct kept_voxels *kept, int64_t count)
{
    o3l_array *splits =
        o3l_output_1d(call, O3L_RESULT(voxelize, voxel_point_row_splits), O3L_I64, count + 1);
    kept->count = count;
    kept->splits = splits ? splits->data : NULL;
    return splits ? O3L_OK : O3L_FAILED;
}

static int keep_all(o3l_call *call, struct kept_voxels *kept)
{
    if (output_point_splits(call, kept, kept->sort.voxel_count) != O3L_OK)
        return O3L_FAILED;
    kept->starts = kept->splits;
    kept->item_splits = split_into_voxels(call, &kept->sort, kept->splits);
    return kept->item_splits ? O3L_OK : O3L_FAILED;
}

static int apply_limits(o3l_call *call, struct kept_voxels *kept)
{
    int64_t items = kept->sort.items.count, *all_splits = (int64_t *)kept->sort.records.spare;
    kept->all_splits = all_splits;
    if (!(kept->all_item_splits = split_into_voxels(call, &kept->sort, all_splits)) ||
        !(kept->item_splits = o3l_scratch(call, items + 1, sizeof(int64_t))) ||
        for_each_piece(call, items, count_kept_voxels, kept) ||
        prefix_sum(call, kept->item_splits, items) ||
        output_point_splits(call, kept, kept->item_splits[items]) ||
        !(kept->starts = o3l_scratch(call, kept->count, sizeof(int64_t))) ||
        for_each_piece(call, kept->count, count_kept_points, kept))
        return O3L_FAILED;
    return prefix_sum(call, kept->splits, kept->count);
}

static inline void write_each_cell(struct kept_voxels kept, int64_t begin, int64_t end, int dims,
                                   bool has_one_key)
{
    kept.sort.has_one_key = has_one_key;
    for (int64_t voxel = begin; voxel < end; voxel++)
        for (int axis = 0; axis < dims; axis++)
            kept.coords[voxel * dims + axis] = sorted_cell(&kept.sort, kept.starts[voxel], axis);
}

static int write_coords(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct kept_voxels *kept = context;
    if (kept->sort.dims == 3 && kept->sort.has_one_key)
        write_each_cell(*kept, begin, end, 3, true);
    else
        write_each_cell(*kept, begin, end, kept->sort.dims, kept->sort.has_one_key);
    return O3L_OK;
}

/* Voxels that have lost nothing between them are copied in one run. */
static int write_indices(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct kept_voxels kept = *(const struct kept_voxels *)context;
    bool has_all = kept.splits[kept.count] == kept.sort.records.count;
    for (int64_t voxel = o3l_row_of(kept.splits, kept.count, begin); begin < end;) {
        int64_t skipped = kept.starts[voxel] - kept.splits[voxel];
        for (voxel = has_all ? kept.count : voxel + 1;
             kept.splits[voxel] < end && kept.starts[voxel] - kept.splits[voxel] == skipped;)
            voxel++;
        for (int64_t stop = smaller(kept.splits[voxel], end); begin < stop; begin++)
            kept.indices[begin] = point_at(&kept.sort.records, begin + skipped);
    }
    return O3L_OK;
}

static int voxelize(o3l_call *call)
{
    struct voxelize_args args = voxelize_args(call);
    const o3l_array *points = args.points->array;
    struct grid grid = {.dtype = points->dtype,
                        .precision = points->dtype,
                        .dims = (int)points->shape[1],
                        .bounded = true,
                        .points_name = "points",
                        .size_name = "voxel_size"};
    struct kept_voxels kept = {
        .sort = {.dims = grid.dims, .drops_outside = true, .grid = &grid, .points = points->data},
        .max_points = args.max_points_per_voxel->integer};
    if (set_cell_size(call, &grid, args.voxel_size) ||
        set_range(call, &grid, args.points_range_min->array, args.points_range_max->array) ||
        segments_of_splits(call, &kept.sort.items, args.row_splits->array, points->shape[0]) ||
        sort_by_cell(call, &kept.sort))
        return O3L_FAILED;
    bool is_limited = kept.max_points < kept.sort.records.count ||
                      args.max_voxels->integer < kept.sort.voxel_count;
    if ((is_limited ? apply_limits(call, &kept) : keep_all(call, &kept)) ||
        output_splits(call, O3L_RESULT(voxelize, voxel_batch_splits), kept.item_splits,
                      kept.sort.items.count))
        return O3L_FAILED;

    o3l_array *coords =
        output_rows_like(call, O3L_RESULT(voxelize, voxel_coords), O3L_I32, points, kept.count);
    o3l_array *indices = o3l_output_1d(call, O3L_RESULT(voxelize, voxel_point_indices), O3L_I64,
                                       kept.splits[kept.count]);
    if (!coords || !indices)
        return O3L_FAILED;
    kept.coords = coords->data;
    kept.indices = indices->data;
    if (for_each_piece(call, kept.count, write_coords, &kept) != O3L_OK)
        return O3L_FAILED;
    return for_each_piece(call, indices->size, write_indices, &kept);
}

const o3l_op voxelize_op = {
    .signature = "open3dlike::voxelize(Tensor points, Tensor? row_splits, Tensor voxel_size, "
                 "Tensor points_range_min, Tensor points_range_max, "
                 "int max_points_per_voxel=9223372036854775807, "
                 "int max_voxels=9223372036854775807) -> (Tensor voxel_coords, Tensor "
                 "voxel_point_indices, Tensor voxel_point_row_splits, Tensor voxel_batch_splits)",
    .contract = "T: f32 | f64\n"
                "points: T[N, D]\n"
                "row_splits: splits[B] of N\n"
                "voxel_size: T[D] setting finite > 0\n"
                "points_range_min: T[D] setting finite\n"
                "points_range_max: T[D] setting\n"
                "max_points_per_voxel: >= 0\n"
                "max_voxels: >= 0\n"
                "require D >= 1 and D <= 8\n"
                "require B < 2147483648\n" GROUPING_LIMIT "-> voxel_coords: i32[*M, D] >= 0\n"
                "-> voxel_point_indices: i64[*P] in [0, N)\n"
                "-> voxel_point_row_splits: splits[M] of P\n"
                "-> voxel_batch_splits: splits[B] of M\n"
                "bound M <= min(N, B * max_voxels)\n"
                "bound P <= N\n",
    .doc = "List the occupied cells of a bounded grid, and the points in each.\n"
           "\n"
           "The cell of a point is floor((p - min) * (1 / voxel_size)). Points out of range, and "
           "those that are not finite, are dropped. Both ends of the range count, so a point at "
           "the maximum may get a voxel of its own; if the range is a whole number of cells, no "
           "point below the maximum is in that voxel. Voxels are ordered by batch item and then by "
           "cell, with the last axis most significant.\n"
           "@param points The coordinates, on 1 to 8 axes.\n"
           "@param row_splits Where each batch item starts and ends. None is one item.\n"
           "@param voxel_size The side of a cell on each axis.\n"
           "@param points_range_min The lowest corner of the grid.\n"
           "@param points_range_max The highest corner. It may be infinite.\n"
           "@param max_points_per_voxel A voxel keeps this many points, those of lowest index.\n"
           "@param max_voxels An item keeps this many voxels, the first in the order above.\n"
           "@return voxel_coords The cell of each voxel.\n"
           "@return voxel_point_indices The points of each voxel, ascending.\n"
           "@return voxel_point_row_splits Where each voxel's points start and end.\n"
           "@return voxel_batch_splits Where each item's voxels start and end.\n"
           "@see voxel_sample, voxel_pooling, ragged_to_dense\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0.5, 1.5], [1.5, 0.5], [0.7, 1.1], [9.0, 0.0]]\n"
           ">>> voxels = ops.voxelize(points, None, [1, 1], [0, 0], [2, 2])\n"
           ">>> voxels.voxel_coords\n"
           "array([[1, 0],\n"
           "       [0, 1]], dtype=int32)\n"
           ">>> voxels.voxel_point_indices, voxels.voxel_point_row_splits\n"
           "(array([1, 0, 2]), array([0, 1, 3]))\n",
    .run = voxelize,
    .names = voxelize_names,
};
