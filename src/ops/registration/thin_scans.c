/* The first step of open3dlike.align. */
#include "core/cells/positions.h"
#include "core/nan_policy.h"
#include "core/neighbors/coordinates.h"
#include "core/random.h"
#include "poses.h"

enum { MIDDLE_ROWS = 127 };

O3L_NAMES(thin_scans, (source, target, voxel_size, seed, nan_policy), (moving, fixed));

/* The grid moves with the cloud. Random parts of a voxel keep rounded coordinates off its faces. */
static int place_grid(o3l_call *call, struct grid *grid, const o3l_array *points, uint64_t seed)
{
    const struct rows rows = rows_of(points);
    struct sample sample;
    if (sample_rows(call, &rows, MIDDLE_ROWS, &sample) != O3L_OK)
        return O3L_FAILED;
    const double middle[] = {sample.middle.x, sample.middle.y, sample.middle.z};
    for (int axis = 0; axis < 3; axis++) {
        double share = (double)(mix_bits(mix_bits(seed) + (uint64_t)axis) >> 11) * 0x1p-53;
        grid->origin[axis] = middle[axis] - (0.1 + 0.8 * share) * grid->size[axis];
    }
    return O3L_OK;
}

static int output_means(o3l_call *call, int32_t result, struct voxel_points voxels, int64_t dims)
{
    o3l_dtype dtype = voxels.grid->dtype;
    int64_t count = voxels.grouping->voxels.count, item_bytes = o3l_item_bytes(dtype);
    o3l_array *thinned = o3l_output(call, result, dtype, 2, (int64_t[]){count, dims});
    if (!thinned)
        return O3L_FAILED;
    char *means = dims == 3 ? thinned->data : o3l_scratch(call, 3 * count, item_bytes);
    if (for_each_voxel(call, PICK_VARIANT(mean_positions, call, dtype), voxels, means))
        return O3L_FAILED;
    for (int64_t row = 0; dims == 2 && row < count; row++) {
        memcpy((char *)thinned->data + 2 * row * item_bytes, means + 3 * row * item_bytes,
               2 * (size_t)item_bytes);
        if (o3l_poll_step(call, row) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int thin_scan(o3l_call *call, const char *name, const o3l_array *given, int32_t result)
{
    const struct thin_scans_args args = thin_scans_args(call);
    int64_t mark = o3l_mark(call), count = given->shape[0], dims = given->shape[1];
    struct grid grid = {.dtype = given->dtype,
                        .precision = O3L_F64,
                        .dims = 3,
                        .divides = true,
                        .may_be_wide = true,
                        .points_name = name,
                        .size_name = "voxel_size"};
    struct grouping grouping = {.items = {.count = 1, .splits = (int64_t[]){0, count}},
                                .skips_outside = args.nan_policy->choice == NAN_OMIT};
    const void *values;
    if (read_coordinates(call, &values, given,
                         (struct conversion){.dims = dims, .dtype = grid.dtype}))
        return O3L_FAILED;
    const o3l_array points = {(void *)values, (int64_t[]){count, 3}, .size = 3 * count, .rank = 2,
                              .dtype = grid.dtype};
    if (set_cell_size(call, &grid, args.voxel_size) ||
        place_grid(call, &grid, given, (uint64_t)args.seed->integer) ||
        assign_cells(call, &grouping, &grid, &points) || group_points(call, &grouping) ||
        list_voxel_members(call, &grouping) ||
        output_means(call, result, (struct voxel_points){&grouping, &grid, values, NULL}, dims))
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

static int thin_scans(o3l_call *call)
{
    const struct thin_scans_args args = thin_scans_args(call);
    return thin_scan(call, "source", args.source->array, O3L_RESULT(thin_scans, moving)) ||
           thin_scan(call, "target", args.target->array, O3L_RESULT(thin_scans, fixed));
}

const o3l_op thin_scans_op = {
    .signature = "open3dlike::thin_scans(Tensor source, Tensor target, float voxel_size, "
                 "int seed=0, str nan_policy='raise') -> (Tensor moving, Tensor fixed)",
    .contract = SOURCE_CONTRACT TARGET_CONTRACT "voxel_size: finite > 0\n"
                                                "-> moving: T[*V, D]\n"
                                                "-> fixed: T[*W, D]\n"
                                                "bound V <= N\n"
                                                "bound W <= M\n"
                                                "constant moving in target\n"
                                                "constant fixed in source\n"
                                                "internal\n",
    .doc = "Thin two scans to the mean of each voxel, on grids that move with them.\n"
           "@param source One scan.\n"
           "@param target The other.\n"
           "@param voxel_size The side of a voxel.\n"
           "@param seed Shifts the grids.\n" NAN_POLICY_DOC "@return moving The thinned source.\n"
           "@return fixed The thinned target.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> ops._internal.thin_scans([[0, 0], [0, 1], [99, 0]], [[0, 0]], 20).moving\n"
           "array([[ 0. ,  0.5],\n"
           "       [99. ,  0. ]])\n",
    .run = thin_scans,
    .names = thin_scans_names,
    .choices = {nan_policy_choices},
};
