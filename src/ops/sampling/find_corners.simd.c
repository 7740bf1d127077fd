#include "blend.h"
#include "corners.h"

enum { POINTS_PER_TASK = 1 << 14 };

void VARIANT(corners_of_strip)(const real *coords, int64_t step, int64_t count, int32_t side,
                               int32_t *indices, real *weights, int64_t result_step)
{
    int32_t offsets[3][2][STRIP], strides[] = {side * side, side, 1};
    real shares[3][2][STRIP], last = (real)(side - 1);
    for (int axis = 0; axis < 3; axis++, coords += step) {
        for (int64_t i = 0; i < count; i++) {
            /* In the grid even if another thread writes to the coordinates. */
            real place = coords[i] > 0 ? coords[i] : 0;
            place = place < last ? place : last;
            int32_t below = (int32_t)place;
            real fraction = place - (real)below;
            offsets[axis][0][i] = below * strides[axis];
            offsets[axis][1][i] = (below + (fraction > 0)) * strides[axis];
            shares[axis][0][i] = 1 - fraction;
            shares[axis][1][i] = fraction;
        }
    }
    for (int64_t corner = 0; corner < 8; corner++) {
        int64_t x = corner >> 2, y = corner >> 1 & 1, z = corner & 1, row = corner * result_step;
        for (int64_t i = 0; i < count; i++)
            indices[row + i] = offsets[0][x][i] + offsets[1][y][i] + offsets[2][z][i];
        for (int64_t i = 0; i < count; i++)
            weights[row + i] = shares[0][x][i] * shares[1][y][i] * shares[2][z][i];
    }
}

struct corners {
    const real *coords;
    int64_t points;
    int32_t side;
    int32_t *indices;
    real *weights;
};

static int find_in_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct corners *corners = context;
    while (begin < end) {
        int64_t first = begin % corners->points, count = corners->points - first;
        count = count < end - begin ? count : end - begin;
        count = count < STRIP ? count : STRIP;
        int64_t origin = begin - first, place = 8 * origin + first;
        VARIANT(corners_of_strip)(corners->coords + 3 * origin + first, corners->points, count,
                                  corners->side, corners->indices + place, corners->weights + place,
                                  corners->points);
        begin += count;
    }
    return O3L_OK;
}

int VARIANT(find_corners)(o3l_call *call, const o3l_array *coords, int32_t side, int32_t *indices,
                          void *weights)
{
    struct corners corners = {coords->data, coords->shape[2], side, indices, weights};
    return o3l_parallel_for(call, coords->size / 3, POINTS_PER_TASK, find_in_piece, &corners);
}
