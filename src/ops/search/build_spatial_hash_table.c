/* A table of the shapes that Open3D's callers expect, with all points in its first cell. */
#include <inttypes.h>
#include <open3dlike/op.h>

O3L_NAMES(build_spatial_hash_table,
          (points, radius, points_row_splits, hash_table_size_factor, max_hash_table_size),
          (hash_table_index, hash_table_cell_splits, hash_table_splits));

enum { GRAIN = 1 << 18 };

struct ramp {
    int32_t *values;
    int64_t start, step;
};

static int fill_ramp(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    struct ramp ramp = *(struct ramp *)context;
    for (int64_t i = begin; i < end; i++)
        ramp.values[i] = (int32_t)(ramp.start + i * ramp.step);
    return O3L_OK;
}

static int build_spatial_hash_table(o3l_call *call)
{
    struct build_spatial_hash_table_args args = build_spatial_hash_table_args(call);
    const o3l_array *splits = args.points_row_splits->array;
    const int64_t *starts = splits->data;
    double factor = args.hash_table_size_factor->real,
           most = (double)args.max_hash_table_size->integer;
    o3l_array *table_splits = o3l_output_1d(
        call, O3L_RESULT(build_spatial_hash_table, hash_table_splits), O3L_I32, splits->size);
    if (!table_splits)
        return O3L_FAILED;
    int32_t *first_cells = table_splits->data, cells = first_cells[0] = 0;
    for (int64_t item = 1; item < splits->size; item++) {
        double wanted = factor * ((double)starts[item] - (double)starts[item - 1]);
        wanted = wanted < 1 ? 1 : wanted > most ? most : wanted;
        if (cells + wanted >= 0x1p31)
            return o3l_fail(call, O3L_BAD_VALUE,
                            "hash_table_size_factor (%g) and max_hash_table_size (%" PRId64
                            ") must make fewer than 2^31 cells",
                            factor, args.max_hash_table_size->integer);
        first_cells[item] = cells += (int32_t)wanted;
    }

    int64_t count = args.points->array->shape[0];
    o3l_array *index =
        o3l_output_1d(call, O3L_RESULT(build_spatial_hash_table, hash_table_index), O3L_I32, count);
    o3l_array *cell_splits =
        o3l_output_1d(call, O3L_RESULT(build_spatial_hash_table, hash_table_cell_splits), O3L_I32,
                      (int64_t)cells + 1);
    if (!index || !cell_splits)
        return O3L_FAILED;
    int32_t *cell_starts = cell_splits->data;
    cell_starts[0] = 0;
    if (o3l_parallel_for(call, count, GRAIN, fill_ramp, &(struct ramp){index->data, 0, 1}))
        return O3L_FAILED;
    return o3l_parallel_for(call, cells, GRAIN, fill_ramp,
                            &(struct ramp){cell_starts + 1, count, 0});
}

const o3l_op build_spatial_hash_table_op = {
    .signature =
        "open3dlike::build_spatial_hash_table(Tensor points, float radius, "
        "Tensor? points_row_splits, float hash_table_size_factor, int max_hash_table_size=33554432)"
        " -> (Tensor hash_table_index, Tensor hash_table_cell_splits, Tensor hash_table_splits)",
    .contract = "T: f32 | f64\n"
                "points: T[N, 3]\n"
                "radius: >= 0\n"
                "points_row_splits: splits[B] of N\n"
                "hash_table_size_factor: finite >= 0\n"
                "max_hash_table_size: >= 1\n"
                "require N < 2147483648\n"
                "-> hash_table_index: i32[N]\n"
                "-> hash_table_cell_splits: i32[*H + 1]\n"
                "-> hash_table_splits: i32[B + 1]\n",
    .doc = "Make the table that code written for Open3D passes to `fixed_radius_search`.\n"
           "\n"
           "New code does not need this op. The search is faster with its own tree and ignores the "
           "table, so this only keeps Open3D's callers working. The contents are opaque.\n"
           "@param points The points to be searched.\n"
           "@param radius The radius of the search.\n"
           "@param points_row_splits Divides the points into batch items. None is one item.\n"
           "@param hash_table_size_factor Cells for each point. An item gets at least one.\n"
           "@param max_hash_table_size The most cells for one item.\n"
           "@return hash_table_index One entry for each point.\n"
           "@return hash_table_cell_splits One entry for each of the H cells, and one more.\n"
           "@return hash_table_splits Divides the cells into batch items.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> points = [[0, 0, 0], [1, 0, 0], [3, 0, 0]]\n"
           ">>> table = ops.build_spatial_hash_table(points, 1.0, None, 1 / 64)\n"
           ">>> ops.fixed_radius_search(points, [[3, 0, 0]], 1.0, **table._asdict())[0]\n"
           "array([2], dtype=int32)\n",
    .run = build_spatial_hash_table,
    .names = build_spatial_hash_table_names,
};
