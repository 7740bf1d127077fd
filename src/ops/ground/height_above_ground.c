#include "core/nan_policy.h"
#include "core/neighbors/search.h"
#include "ground.h"

O3L_NAMES(height_above_ground,
          (points, cell_size, max_object_size, max_slope, row_splits, nan_policy), (heights));

static int height_above_ground(o3l_call *call)
{
    enum { ITEM_POINTS_PER_TASK = 1 << 13 };
    const struct height_above_ground_args args = height_above_ground_args(call);
    const o3l_array *points = args.points->array;
    o3l_array *heights = o3l_output_1d(call, O3L_RESULT(height_above_ground, heights),
                                       points->dtype, points->shape[0]);
    if (!heights)
        return O3L_FAILED;
    struct ground ground = {
        .points = points->data,
        .heights = heights->data,
        .cell_size = args.cell_size->real,
        .max_object_size = args.max_object_size->real,
        .max_slope = args.max_slope->real,
    };
    return segments_of_splits(call, &ground.items, args.row_splits->array, points->shape[0]) ||
           for_each_segment(call, &ground.items, ITEM_POINTS_PER_TASK,
                            PICK_VARIANT(find_heights, call, points->dtype), &ground);
}

const o3l_op height_above_ground_op = {
    .signature = "open3dlike::height_above_ground(Tensor points, float cell_size=1.0, "
                 "float max_object_size=18.0, float max_slope=0.15, *, Tensor? row_splits=None, "
                 "str nan_policy='raise') -> Tensor heights",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, 3] finite unless nan_policy == 'omit'\n"
                "cell_size: finite > 0\n"
                "max_object_size: finite >= 0\n"
                "max_slope: finite >= 0\n"
                "row_splits: splits[B] of N\n"
                "require N < 2147483648\n"
                "-> heights: T[N]\n",
    .doc = "Find each point's height above the terrain, to remove the ground or measure trees.\n"
           "\n"
           "z is up. The terrain runs through the lowest point of each cell, except where that is "
           "part of an object or a stray point below the ground; there it is interpolated. On a "
           "car's sweep in metres, `heights < 0.2` is the ground. Time and memory follow the "
           "occupied cells.\n"
           "@param points The scan.\n"
           "@param cell_size The side of a cell. Most cells on open ground should hold a point.\n"
           "@param max_object_size The width of the widest building or other object.\n"
           "@param max_slope A patch is an object if it rises above its surroundings by more "
           "than this times its radius. An even slope is ground however steep it "
           "is.\n" ROW_SPLITS_DOC NAN_POLICY_DOC
           "@return heights Negative below the terrain, and NaN for a row that is left out.\n"
           "@see fit_plane, dbscan\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> floor = [[x, y, 5] for x in range(9) for y in range(9) if (x, y) != (4, 4)]\n"
           ">>> ops.height_above_ground([[4, 4, 7], *floor])[:3]\n"
           "array([2., 0., 0.])\n",
    .run = height_above_ground,
    .names = height_above_ground_names,
    .choices = {nan_policy_choices},
};
