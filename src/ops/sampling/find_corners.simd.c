#include "../simd/simd.h"
#include "blend.h"

enum { STRIP = 256, POINTS_A_TASK = 1 << 14 };

struct corners {
    const real *coords;
    int64_t points;
    int32_t side;
    int32_t *indices;
    real *weights;
};

/* Points of one item. The loops are simple enough for the compiler to vectorise. */
static void find_in_strip(const struct corners *corners, int64_t item, int64_t first, int64_t count)
{
    int32_t steps[3][2][STRIP], stride = corners->side * corners->side;
    real shares[3][2][STRIP];
    for (int64_t axis = 0; axis < 3; axis++, stride /= corners->side) {
        const real *coords = corners->coords + (item * 3 + axis) * corners->points + first;
        for (int64_t i = 0; i < count; i++) {
            int32_t below = (int32_t)coords[i];
            real fraction = coords[i] - (real)below;
            steps[axis][0][i] = below * stride;
            steps[axis][1][i] = (below + (fraction > 0)) * stride;
            shares[axis][0][i] = 1 - fraction;
            shares[axis][1][i] = fraction;
        }
    }
    for (int64_t corner = 0; corner < 8; corner++) {
        int64_t x = corner >> 2, y = corner >> 1 & 1, z = corner & 1;
        int32_t *indices = corners->indices + (item * 8 + corner) * corners->points + first;
        real *weights = corners->weights + (item * 8 + corner) * corners->points + first;
        for (int64_t i = 0; i < count; i++)
            indices[i] = steps[0][x][i] + steps[1][y][i] + steps[2][z][i];
        for (int64_t i = 0; i < count; i++)
            weights[i] = shares[0][x][i] * shares[1][y][i] * shares[2][z][i];
    }
}

static int find_in_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct corners *corners = context;
    while (begin < end) {
        int64_t first = begin % corners->points, count = corners->points - first;
        count = count < end - begin ? count : end - begin;
        count = count < STRIP ? count : STRIP;
        find_in_strip(corners, begin / corners->points, first, count);
        begin += count;
    }
    return O3L_OK;
}

int VARIANT(find_corners)(o3l_call *call, const o3l_array *coords, int32_t side, int32_t *indices,
                          void *weights)
{
    struct corners corners = {coords->data, coords->shape[2], side, indices, weights};
    return o3l_parallel_for(call, coords->size / 3, POINTS_A_TASK, find_in_piece, &corners);
}
