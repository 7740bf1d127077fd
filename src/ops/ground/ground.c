#include "ground.h"

#include "core/nan_policy.h"
#include "core/neighbors/search.h"

O3L_NAMES(height_above_ground,
          (points, cell_size, max_object_size, max_slope, ground, queries, row_splits,
           queries_row_splits, nan_policy),
          (heights));
O3L_NAMES(classify_ground,
          (points, cell_size, max_object_size, max_slope, tolerance, row_splits, nan_policy),
          (is_ground));

#define GROUND_SETTINGS                                                                            \
    "Tensor points, float cell_size=1.0, float max_object_size=84.0, float max_slope=0.12, *, "
#define GROUND_CONTRACT                                                                            \
    "T: f32 | f64\n"                                                                               \
    "nan_policy: 'raise' | 'omit'\n"                                                               \
    "points: T[N, 3] finite unless nan_policy == 'omit'\n"                                         \
    "cell_size: finite > 0\n"                                                                      \
    "max_object_size: finite >= 0\n"                                                               \
    "max_slope: finite >= 0\n"                                                                     \
    "row_splits: splits[B] of N\n"                                                                 \
    "require N < 2147483648\n"
#define GROUND_SETTINGS_DOC                                                                        \
    "@param points The scan, with z up.\n"                                                         \
    "@param cell_size The side of a cell: about a metre outdoors, in the units of the points. "    \
    "The method's other lengths are multiples of it.\n"                                            \
    "@param max_object_size The width of the widest building, in the units of the points.\n"       \
    "@param max_slope A patch is an object if it rises above its surroundings by more than this "  \
    "times its radius. An even slope is ground however steep it is.\n"

static int measure(o3l_call *call, struct ground_request *request, const o3l_array *row_splits)
{
    enum { ITEM_POINTS_PER_TASK = 1 << 13 };
    return segments_of_splits(call, &request->items, row_splits, request->points->shape[0]) ||
           for_each_segment(call, &request->items, ITEM_POINTS_PER_TASK,
                            PICK_VARIANT(measure_items, call, request->points->dtype), request);
}

static int height_above_ground(o3l_call *call)
{
    const struct height_above_ground_args args = height_above_ground_args(call);
    const o3l_array *points = args.points->array, *queries = args.queries->array;
    o3l_array *heights = o3l_output_1d(call, O3L_RESULT(height_above_ground, heights),
                                       points->dtype, (queries ? queries : points)->shape[0]);
    if (!heights)
        return O3L_FAILED;
    struct ground_request request = {
        .points = points,
        .queries = queries,
        .known_ground = args.ground->array ? args.ground->array->data : NULL,
        .cell_size = args.cell_size->real,
        .max_object_size = args.max_object_size->real,
        .max_slope = args.max_slope->real,
        .heights = heights->data,
    };
    if (queries && segments_of_splits(call, &request.query_items, args.queries_row_splits->array,
                                      queries->shape[0]))
        return O3L_FAILED;
    return measure(call, &request, args.row_splits->array);
}

const o3l_op height_above_ground_op = {
    .signature = "open3dlike::height_above_ground(" GROUND_SETTINGS
                 "Tensor? ground=None, Tensor? queries=None, Tensor? row_splits=None, "
                 "Tensor? queries_row_splits=None, str nan_policy='raise') -> Tensor heights",
    .contract = GROUND_CONTRACT "ground: bool[N]\n"
                                "queries: T[Q, 3] | [Q, 2] finite unless nan_policy == 'omit'\n"
                                "queries_row_splits: splits[B] of Q\n"
                                "require given(queries) or not given(queries_row_splits)\n"
                                "require Q < 2147483648\n"
                                "-> heights: T[Q] if given(queries) else [N]\n",
    .doc = "Find each point's height above the terrain, to remove the ground or measure trees.\n"
           "\n"
           "The terrain is the bare earth. It runs through the lowest point of each cell, except "
           "where that is part of an object or a stray point below the ground; there it is "
           "interpolated. On a car's sweep in metres, `heights < 0.2` is the ground. Time and "
           "memory follow the occupied cells. Tiles give the heights of the whole cloud if their "
           "halo is 3 times `max_object_size` plus 280 cells.\n" GROUND_SETTINGS_DOC
           "@param ground The points that are known to be ground, such as class 2 of a LAS file. "
           "The terrain then runs through their centroid in each cell.\n"
           "@param queries Measure these instead of the points. With two columns they lie at "
           "z = 0, so minus their height is the terrain's elevation.\n" ROW_SPLITS_DOC
           "@param queries_row_splits The same for `queries`, if they are given.\n" NAN_POLICY_DOC
           "@return heights Negative below the terrain. NaN for a row that is left out, and in "
           "an item without ground.\n"
           "@see classify_ground, fit_plane, dbscan\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> floor = [[x, y, 5] for x in range(9) for y in range(9) if (x, y) != (4, 4)]\n"
           ">>> ops.height_above_ground([[4, 4, 7], *floor])[:3]\n"
           "array([2., 0., 0.])\n"
           ">>> -ops.height_above_ground([[4, 4, 7], *floor], queries=[[4, 4]])\n"
           "array([5.])\n",
    .run = height_above_ground,
    .names = height_above_ground_names,
    .choices = {nan_policy_choices},
};

static int classify_ground(o3l_call *call)
{
    const struct classify_ground_args args = classify_ground_args(call);
    const o3l_array *points = args.points->array;
    o3l_array *mask =
        o3l_output_1d(call, O3L_RESULT(classify_ground, is_ground), O3L_BOOL, points->shape[0]);
    if (!mask)
        return O3L_FAILED;
    struct ground_request request = {
        .points = points,
        .cell_size = args.cell_size->real,
        .max_object_size = args.max_object_size->real,
        .max_slope = args.max_slope->real,
        .tolerance = args.tolerance->kind == O3L_KIND_NONE ? NAN : args.tolerance->real,
        .mask = mask->data,
    };
    return measure(call, &request, args.row_splits->array);
}

const o3l_op classify_ground_op = {
    .signature = "open3dlike::classify_ground(" GROUND_SETTINGS "float? tolerance=None, "
                 "Tensor? row_splits=None, str nan_policy='raise') -> Tensor is_ground",
    .contract = GROUND_CONTRACT "tolerance: T >= 0\n"
                                "-> is_ground: bool[N]\n",
    .doc = "Tell the bare earth of a survey from buildings, plants and stray points.\n"
           "\n"
           "A point is ground if it lies near the terrain of `height_above_ground`. The default "
           "tolerance suits a survey from the air. For a car's sweep in metres, give "
           "0.2.\n" GROUND_SETTINGS_DOC
           "@param tolerance How far above or below the terrain the ground may lie. None is about "
           "a third of a cell on smooth, level ground, and grows with slope and roughness; it "
           "allows one more cell below, for ditches.\n" ROW_SPLITS_DOC NAN_POLICY_DOC
           "@return is_ground False for a row that is left out.\n"
           "@see height_above_ground, fit_plane\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> hill = [[x, y, x] for x in range(9) for y in range(9)]\n"
           ">>> ops.classify_ground([[4, 4, 9], *hill])[:3]\n"
           "array([False,  True,  True])\n",
    .run = classify_ground,
    .names = classify_ground_names,
    .choices = {nan_policy_choices},
};
