/* The ops behind open3dlike.VoxelMap. */
#include <stdlib.h>

#include "core/arrays.h"
#include "core/integers.h"
#include "core/nan_policy.h"
#include "voxel_map.h"

enum { MOST_QUERIES_PER_TASK = 256, NEIGHBORS_PER_TASK = 1 << 13, ROWS_PER_TASK = 1 << 16 };

#define MAP_DOC "@param map From `voxel_map_create`.\n"
#define MAP_EXAMPLE                                                                                \
    "@example\n"                                                                                   \
    ">>> from open3dlike import ops\n"                                                             \
    ">>> map = ops._internal.voxel_map_create(1)\n"                                                \
    ">>> ops._internal.voxel_map_insert(map, [[0, 0, 0], [0.5, 0, 0], [3, 4, 0]])\n"

O3L_NAMES(voxel_map_create, (voxel_size), (map));

static int voxel_map_create(o3l_call *call)
{
    struct voxel_map *map = calloc(1, sizeof *map);
    if (!map)
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for a map");
    map->voxel_size = voxel_map_create_args(call).voxel_size->real;
    map->kept.stamp = FIRST_STAMP;
    return o3l_emit_handle(call, O3L_RESULT(voxel_map_create, map), map, map_destroy);
}

const o3l_op voxel_map_create_op = {
    .signature = "open3dlike::voxel_map_create(float voxel_size) -> Handle(VoxelMap) map",
    .contract = "voxel_size: in [1e-100, 1e100]\n"
                "internal\n",
    .doc = "Start a map without points.\n"
           "@param voxel_size The side of a voxel.\n"
           "@return map What the other ops of a map take.\n" MAP_EXAMPLE,
    .run = voxel_map_create,
    .names = voxel_map_create_names,
};

O3L_NAMES(voxel_map_insert, (map, points, nan_policy), (_));

static int voxel_map_insert(o3l_call *call)
{
    const struct voxel_map_insert_args args = voxel_map_insert_args(call);
    struct voxel_map *map = args.map->handle;
    if (map_enter_to_change(call, map) != O3L_OK)
        return O3L_FAILED;
    int status = map_check_dims(call, map, "points", args.points->array) ||
                 map_insert(call, map, args.points->array);
    map_leave(map);
    return status;
}

const o3l_op voxel_map_insert_op = {
    .signature = "open3dlike::voxel_map_insert(Handle(VoxelMap) map, Tensor points, "
                 "str nan_policy='raise') -> ()",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "points: T[N, D] finite unless nan_policy == 'omit'\n"
                "require D == 2 or D == 3\n"
                "require N < 2147483648\n"
                "internal\n",
    .doc = "Add to a map the first point that falls into each of its empty voxels.\n" MAP_DOC
           "@param points In the map's frame.\n" NAN_POLICY_DOC MAP_EXAMPLE,
    .run = voxel_map_insert,
    .names = voxel_map_insert_names,
    .choices = {nan_policy_choices},
};

O3L_NAMES(voxel_map_remove_beyond, (map, center, radius), (_));

static int voxel_map_remove_beyond(o3l_call *call)
{
    const struct voxel_map_remove_beyond_args args = voxel_map_remove_beyond_args(call);
    struct voxel_map *map = args.map->handle;
    const struct rows center = {args.center->array->data, 1, args.center->array->size, O3L_F64};
    if (map_enter_to_change(call, map) != O3L_OK)
        return O3L_FAILED;
    int status = map_check_dims(call, map, "center", args.center->array) ||
                 map_remove_beyond(call, map, row_at(&center, 0), args.radius->real);
    map_leave(map);
    return status;
}

const o3l_op voxel_map_remove_beyond_op = {
    .signature = "open3dlike::voxel_map_remove_beyond(Handle(VoxelMap) map, Tensor center, "
                 "float radius) -> ()",
    .contract = "center: f64[D] finite\n"
                "radius: >= 0\n"
                "require D == 2 or D == 3\n"
                "internal\n",
    .doc = "Drop the points of a map that are further than a radius from a place.\n" MAP_DOC
           "@param center That place.\n"
           "@param radius Points at this distance stay.\n" MAP_EXAMPLE
           ">>> ops._internal.voxel_map_remove_beyond(map, [0, 0, 0], 4)\n"
           ">>> ops._internal.voxel_map_count(map)\n"
           "1\n",
    .run = voxel_map_remove_beyond,
    .names = voxel_map_remove_beyond_names,
};

O3L_NAMES(voxel_map_count, (map), (count));

static int voxel_map_count(o3l_call *call)
{
    struct voxel_map *map = voxel_map_count_args(call).map->handle;
    if (map_enter_to_read(call, map) != O3L_OK)
        return O3L_FAILED;
    const o3l_value count = {.kind = O3L_KIND_INT, .integer = map->count};
    map_leave(map);
    return o3l_emit(call, O3L_RESULT(voxel_map_count, count), &count);
}

const o3l_op voxel_map_count_op = {
    .signature = "open3dlike::voxel_map_count(Handle(VoxelMap) map) -> int count",
    .contract = "internal\n",
    .doc = "Count the points of a map.\n" MAP_DOC "@return count One for each voxel.\n" MAP_EXAMPLE
           ">>> ops._internal.voxel_map_count(map)\n"
           "2\n",
    .run = voxel_map_count,
    .names = voxel_map_count_names,
};

O3L_NAMES(voxel_map_points, (map), (points));

struct copying {
    const struct voxel_map *map;
    o3l_array *points;
};

static int copy_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct copying *copying = context;
    int64_t dims = copying->map->dims;
    for (int64_t row = begin; row < end; row++) {
        struct xyz point = copying->map->points[row];
        set_real_at(copying->points, row * dims, point.x);
        set_real_at(copying->points, row * dims + 1, point.y);
        if (dims == 3)
            set_real_at(copying->points, row * dims + 2, point.z);
    }
    return O3L_OK;
}

static o3l_dtype dtype_of(const struct voxel_map *map)
{
    return map->dims ? map->dtype : O3L_F64;
}

static int voxel_map_points(o3l_call *call)
{
    struct voxel_map *map = voxel_map_points_args(call).map->handle;
    if (map_enter_to_read(call, map) != O3L_OK)
        return O3L_FAILED;
    struct copying copying = {map,
                              o3l_output(call, O3L_RESULT(voxel_map_points, points), dtype_of(map),
                                         2, (int64_t[]){map->count, map->dims ? map->dims : 3})};
    int status =
        !copying.points || o3l_parallel_for(call, map->count, ROWS_PER_TASK, copy_points, &copying);
    map_leave(map);
    return status;
}

const o3l_op voxel_map_points_op = {
    .signature = "open3dlike::voxel_map_points(Handle(VoxelMap) map) -> Tensor points",
    .contract = "-> points: f32 | f64 [*N, *D]\n"
                "internal\n",
    .doc = "Copy the points of a map.\n" MAP_DOC "@return points In the order in which they came, "
           "and in the widest dtype that did.\n" MAP_EXAMPLE
           ">>> ops._internal.voxel_map_points(map)[1]\n"
           "array([3., 4., 0.])\n",
    .run = voxel_map_points,
    .names = voxel_map_points_names,
};

O3L_NAMES(voxel_map_knn, (map, queries, k, nan_policy), (indices, distances));

struct map_queries {
    const struct voxel_map *map;
    struct rows queries;
    int64_t k;
    o3l_array *indices, *distances;
};

static int answer_queries(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct map_queries *job = context;
    int64_t found = smaller(job->k, job->map->count), mark = o3l_mark(call);
    struct xyz queries[MOST_QUERIES_PER_TASK] = {0};
    for (int64_t i = begin; i < end; i++)
        queries[i - begin] = row_at(&job->queries, i);
    int32_t *rows = o3l_scratch(call, (end - begin) * found, sizeof *rows);
    if (!rows || (found && PICK_F64_VARIANT(nearest_rows_in_map, call)(call, job->map, queries,
                                                                       end - begin, found, rows)))
        return O3L_FAILED;
    int64_t *indices = job->indices->data;
    for (int64_t i = 0, place = begin * job->k; i < end - begin; i++) {
        bool is_finite = is_finite_point(queries[i]);
        for (int64_t j = 0; j < job->k; j++, place++) {
            int64_t row = indices[place] = is_finite && j < found ? rows[i * found + j] : NO_ROW;
            double missing = is_finite ? INFINITY : NAN;
            set_real_at(job->distances, place,
                        row == NO_ROW ? missing : norm(minus(job->map->points[row], queries[i])));
            if (o3l_poll_step(call, place) != O3L_OK)
                return O3L_FAILED;
        }
    }
    o3l_release(call, mark);
    return O3L_OK;
}

static int search_map(o3l_call *call, const struct voxel_map *map, const o3l_array *queries,
                      int64_t k)
{
    int64_t dims = queries->shape[queries->rank - 1], shape[] = {queries->size / dims, k};
    struct map_queries job = {
        map,
        {queries->data, shape[0], dims, queries->dtype},
        k,
        o3l_output(call, O3L_RESULT(voxel_map_knn, indices), O3L_I64, 2, shape),
        o3l_output(call, O3L_RESULT(voxel_map_knn, distances), dtype_of(map), 2, shape)};
    return !job.indices || !job.distances ||
           o3l_parallel_for(call, shape[0],
                            clamped(NEIGHBORS_PER_TASK / k, 1, MOST_QUERIES_PER_TASK),
                            answer_queries, &job);
}

static int voxel_map_knn(o3l_call *call)
{
    const struct voxel_map_knn_args args = voxel_map_knn_args(call);
    struct voxel_map *map = args.map->handle;
    if (map_enter_to_read(call, map) != O3L_OK)
        return O3L_FAILED;
    int status = map_check_dims(call, map, "queries", args.queries->array) ||
                 search_map(call, map, args.queries->array, args.k->integer);
    map_leave(map);
    return status;
}

const o3l_op voxel_map_knn_op = {
    .signature = "open3dlike::voxel_map_knn(Handle(VoxelMap) map, Tensor queries, int k, "
                 "str nan_policy='raise') -> (Tensor indices, Tensor distances)",
    .contract = "T: f32 | f64\n"
                "nan_policy: 'raise' | 'omit'\n"
                "queries: T[Q, D] | [D] finite unless nan_policy == 'omit'\n"
                "k: >= 1\n"
                "require D == 2 or D == 3\n"
                "-> indices: i64[*R, k] >= -1\n"
                "-> distances: f32 | f64 [R, k]\n"
                "internal\n",
    .doc = "Find the k nearest points of each query in a map.\n" MAP_DOC
           "@param queries One for each row, or a single one.\n"
           "@param k How many neighbours to find.\n" NAN_POLICY_DOC
           "@return indices Nearest first, ties by lower index, padded with -1.\n"
           "@return distances Euclidean, padded with inf.\n" MAP_EXAMPLE
           ">>> ops._internal.voxel_map_knn(map, [0, 0, 0], 3).distances\n"
           "array([[ 0.,  5., inf]])\n",
    .run = voxel_map_knn,
    .names = voxel_map_knn_names,
    .choices = {nan_policy_choices},
};
