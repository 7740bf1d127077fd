/* Most voxels are empty, so a vector step tests a whole run along x, and packs the occupied ones.
 * Their points are tested a plane at a time. */
#if REAL_BYTES == 4
#include "voxel_query.h"

#include "core/integers.h"
#include "core/simd/simd.h"

enum { CANDIDATES = 256 };

struct row {
    const float *center;
    int32_t *indices;
    int64_t count;
};

static void take_near(const struct voxel_query *query, struct row *row, const int32_t *candidates,
                      int64_t candidate_count)
{
    int64_t count = row->count;
    for (int64_t i = 0; i < candidate_count && count < query->k; i++) {
        const float *point = query->points + 3 * (int64_t)candidates[i];
        float x = point[0] - row->center[0], y = point[1] - row->center[1];
        float z = point[2] - row->center[2];
        row->indices[count] = candidates[i];
        count += x * x + y * y + z * z <= query->limit;
    }
    row->count = count;
}

static int fill_row(o3l_call *call, const struct voxel_query *query, struct row *row,
                    const int32_t *cell, int64_t *work)
{
    const int64_t *shape = query->grid->shape;
    int64_t item = cell[0], low[3], high[3];
    for (int axis = 0; axis < 3; axis++) {
        int64_t place = cell[axis + 1];
        low[axis] = larger(place - query->reach[axis], 0);
        high[axis] = smaller(place + query->reach[axis] + 1, shape[axis + 1]);
    }
    if (item < 0 || item >= shape[0] || low[2] >= high[2])
        return O3L_OK;
    int32_t candidates[CANDIDATES + LANES];
    for (int64_t z = low[0]; z < high[0] && row->count < query->k; z++) {
        int64_t count = 0;
        for (int64_t y = low[1]; y < high[1]; y++) {
            const int32_t *line = (const int32_t *)query->grid->data +
                                  ((item * shape[1] + z) * shape[2] + y) * shape[3];
            for (int64_t x = low[2]; x < high[2]; x += LANES) {
                ivec rows = (ivec)load_first((const real *)line + x, smaller(high[2] - x, LANES));
                lane_set occupied = lanes_of((rows >= 0) & (rows < (int32_t)query->point_count)) &
                                    lanes_below(high[2] - x);
                store_packed(candidates + count, (vec)rows, occupied);
                if ((count += lane_count(occupied)) >= CANDIDATES) {
                    take_near(query, row, candidates, count);
                    count = 0;
                }
            }
        }
        take_near(query, row, candidates, count);
        if (o3l_poll_after(call, work, larger(high[1] - low[1], 1) * (high[2] - low[2])) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(query_voxels)(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct voxel_query *query = context;
    for (int64_t center = begin, work = 0; center < end; center++) {
        struct row row = {query->centers + 3 * center, query->rows + center * query->k, 0};
        if (fill_row(call, query, &row, query->cells + 4 * center, &work) != O3L_OK)
            return O3L_FAILED;
        int32_t first = row.count ? row.indices[0] : 0;
        for (int64_t i = row.count; i < query->k; i++) {
            row.indices[i] = first;
            if (o3l_poll_step(call, i) != O3L_OK)
                return O3L_FAILED;
        }
        if (!row.count)
            row.indices[0] = -1;
    }
    return O3L_OK;
}
#endif
