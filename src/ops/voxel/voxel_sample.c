#include "core/cells/positions.h"
#include "core/nan_policy.h"
#include "core/random.h"

O3L_NAMES(voxel_sample, (points, voxel_size, row_splits, pick, seed, nan_policy),
          (indices, inverse, counts, coords, row_splits));
O3L_CHOICES(pick, PICK_FIRST, PICK_CENTER, PICK_RANDOM);

enum { VOXELS_AHEAD = 128 };

struct voxel_picks {
    struct grouping grouping;
    int dims;
    uint64_t seed;
    int32_t *picked;
    int64_t *indices, *counts, *coords;
};

/* The draw depends on the cell and not on its number, so the other items do not change it. */
static int pick_at_random(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct voxel_picks picks = *(const struct voxel_picks *)context;
    const struct segments voxels = picks.grouping.voxels;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        uint64_t draw = picks.seed;
        for (int axis = 0; axis < picks.dims; axis++)
            draw = mix_bits(draw ^
                            (uint32_t)cell_at(&picks.grouping, picks.grouping.first[voxel], axis));
        int64_t start = voxels.splits[voxel];
        uint64_t count = (uint64_t)(voxels.splits[voxel + 1] - start);
        picks.picked[voxel] = voxels.members[start + (int64_t)((draw >> 32) * count >> 32)];
    }
    return O3L_OK;
}

static int pick_members(o3l_call *call, struct voxel_picks *picks, enum pick pick,
                        const struct grid *grid, const void *points)
{
    struct grouping *grouping = &picks->grouping;
    picks->picked = grouping->first;
    if (pick == PICK_FIRST)
        return O3L_OK;
    if (list_voxel_members(call, grouping) ||
        !(picks->picked = o3l_scratch(call, grouping->voxels.count, sizeof *picks->picked)))
        return O3L_FAILED;
    if (pick == PICK_RANDOM)
        return for_each_piece(call, grouping->voxels.count, pick_at_random, picks);
    return for_each_voxel(call, PICK_VARIANT(nearest_members, call, grid->precision),
                          (struct voxel_points){grouping, grid, points, NULL}, picks->picked);
}

static inline void write_each(struct voxel_picks picks, int64_t begin, int64_t end, int dims,
                              bool wide)
{
    picks.grouping.wide = wide;
    picks.grouping.dims = wide ? 2 * dims : dims;
    for (int64_t voxel = begin; voxel < end; voxel++) {
        /* The hardware fetches too little ahead for three streams of writes. */
        int64_t later = smaller(voxel + VOXELS_AHEAD, end - 1);
        __builtin_prefetch(picks.indices + later, 1);
        __builtin_prefetch(picks.counts + later, 1);
        __builtin_prefetch(picks.coords + later * dims, 1);
        picks.indices[voxel] = picks.picked[voxel];
        picks.counts[voxel] = picks.grouping.sizes[voxel];
        int64_t point = picks.grouping.first[voxel];
        for (int axis = 0; axis < dims; axis++)
            picks.coords[voxel * dims + axis] = cell_at(&picks.grouping, point, axis);
    }
}

static int write_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct voxel_picks *picks = context;
    if (picks->dims == 3 && !picks->grouping.wide)
        write_each(*picks, begin, end, 3, false);
    else
        write_each(*picks, begin, end, picks->dims, picks->grouping.wide);
    return O3L_OK;
}

static int voxel_sample(o3l_call *call)
{
    struct voxel_sample_args args = voxel_sample_args(call);
    const o3l_array *points = args.points->array;
    struct grid grid = {.dtype = points->dtype,
                        .precision = O3L_F64,
                        .dims = (int)points->shape[1],
                        .divides = true,
                        .may_be_wide = true,
                        .points_name = "points",
                        .size_name = "voxel_size"};
    struct voxel_picks picks = {
        .grouping = {.skips_outside = args.nan_policy->choice == NAN_OMIT, .counts_members = true},
        .dims = grid.dims,
        .seed = mix_bits((uint64_t)args.seed->integer)};
    struct grouping *grouping = &picks.grouping;
    if (set_cell_size(call, &grid, args.voxel_size) ||
        segments_of_splits(call, &grouping->items, args.row_splits->array, points->shape[0]) ||
        assign_cells(call, grouping, &grid, points) || group_points(call, grouping) ||
        pick_members(call, &picks, (enum pick)args.pick->choice, &grid, points->data))
        return O3L_FAILED;

    int64_t count = grouping->voxels.count;
    o3l_array *indices = o3l_output_1d(call, O3L_RESULT(voxel_sample, indices), O3L_I64, count);
    o3l_array *inverse =
        o3l_output_1d(call, O3L_RESULT(voxel_sample, inverse), O3L_I64, points->shape[0]);
    o3l_array *counts = o3l_output_1d(call, O3L_RESULT(voxel_sample, counts), O3L_I64, count);
    o3l_array *coords = o3l_output(call, O3L_RESULT(voxel_sample, coords), O3L_I64, 2,
                                   (int64_t[]){count, grid.dims});
    if (!indices || !inverse || !counts || !coords ||
        output_splits(call, O3L_RESULT(voxel_sample, row_splits), grouping->item_splits,
                      grouping->items.count) ||
        widen_indices(call, inverse->data, grouping->voxel_of, inverse->size))
        return O3L_FAILED;
    picks.indices = indices->data;
    picks.counts = counts->data;
    picks.coords = coords->data;
    return for_each_piece(call, count, write_voxels, &picks);
}

const o3l_op voxel_sample_op = {
    .signature = "open3dlike::voxel_sample(Tensor points, Tensor voxel_size, Tensor? "
                 "row_splits=None, str pick='first', int seed=0, *, str nan_policy='raise') -> "
                 "(Tensor indices, Tensor "
                 "inverse, Tensor counts, Tensor coords, Tensor row_splits)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, D] finite unless nan_policy == 'omit'\n"
                "voxel_size: f32 | f64 [] | [D] setting finite > 0\n"
                "row_splits: splits[B] of N\n"
                "pick: 'first' | 'center' | 'random'\n"
                "require D >= 1 and D <= 8\n" GROUPING_LIMIT "-> indices: i64[*M] in [0, N)\n"
                "-> inverse: i64[N] in [-1, M)\n"
                "-> counts: i64[M] >= 1\n"
                "-> coords: i64[M, D]\n"
                "-> row_splits: splits[B] of M\n"
                "bound M <= N\n",
    .doc =
        "Keep one real point of each grid cell, and tell each point its voxel.\n"
        "\n"
        "The cell of a point is floor(p / voxel_size), divided in float64 whatever the dtype. "
        "Voxels come in the order of their "
        "first points. `labels[inverse]` carries a result for each voxel back to all points. With "
        "'omit', write `np.append(labels, missing)[inverse]`, since -1 reads the last row.\n"
        "@param points The coordinates, on 1 to 8 axes.\n"
        "@param voxel_size The side of a cell: a number, or one for each axis.\n"
        "@param row_splits Where each batch item starts and ends. None is one item.\n"
        "@param pick The point of lowest index, the first that is nearest the cell's centre, or "
        "any with equal chance.\n"
        "@param seed Fixes the random picks.\n" NAN_POLICY_DOC
        "@return indices The point that each voxel keeps.\n"
        "@return inverse The voxel of each point, or -1 if it is left out.\n"
        "@return counts How many points each voxel has.\n"
        "@return coords The cell of each voxel.\n"
        "@return row_splits Where each item's voxels start and end.\n"
        "@see voxel_pooling, voxelize, furthest_points, scatter_reduce\n"
        "@example\n"
        ">>> from open3dlike import ops\n"
        ">>> points = [[2.1, 0, 0], [-0.5, 0, 0], [2.4, 0, 0]]\n"
        ">>> voxels = ops.voxel_sample(points, 1.0, pick='center')\n"
        ">>> voxels.indices, voxels.inverse, voxels.counts\n"
        "(array([2, 1]), array([0, 1, 0]), array([2, 1]))\n",
    .run = voxel_sample,
    .names = voxel_sample_names,
    .choices = {pick_choices, nan_policy_choices},
};
