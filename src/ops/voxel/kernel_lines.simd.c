#include "kernel_lines.h"

#include "../simd/simd.h"

#if REAL_BYTES == 4 /* Cells are int32. */

typedef uint32_t quad __attribute__((vector_size(16)));

static int64_t corner_of(const struct line_search *search, int64_t output, int axis)
{
    return search->outputs[axis][output] * search->stride[axis] - search->padding[axis];
}

static int64_t first_input_from(const struct line_search *search, const int64_t *cell, int64_t low,
                                int64_t high)
{
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        int axis = 2;
        while (axis && search->inputs[axis][middle] == cell[axis])
            axis--;
        if (search->inputs[axis][middle] < cell[axis])
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Writes four pairs at a time, and four even for none, so that a short line takes no branch. */
ALWAYS_INLINE void write_pairs(const struct line_search *search, int64_t input, int64_t count,
                               uint32_t to_kernel_cell, struct voxel_pair *pairs)
{
    int64_t done = 0;
    do {
        quad indices, cells;
        memcpy(&indices, search->inputs[3] + input + done, sizeof indices);
        memcpy(&cells, search->inputs[0] + input + done, sizeof cells);
        cells += to_kernel_cell;
        quad low = __builtin_shufflevector(indices, cells, 0, 4, 1, 5);
        quad high = __builtin_shufflevector(indices, cells, 2, 6, 3, 7);
        memcpy(pairs + done, &low, sizeof low);
        memcpy(pairs + done + 2, &high, sizeof high);
    } while ((done += 4) < count);
}

void VARIANT(search_lines)(const struct line_search *given, int64_t begin, int64_t end,
                           int64_t first, int64_t last, int64_t *cursors, struct voxel_pair *pairs,
                           int64_t count, int64_t *ends)
{
    const struct line_search search = *given;
    for (int64_t line = 0; line < search.size[1] * search.size[2]; line++) {
        int64_t cell[] = {corner_of(given, begin, 0),
                          corner_of(given, begin, 1) + line % search.size[1],
                          corner_of(given, begin, 2) + line / search.size[1]};
        cursors[line] = first_input_from(given, cell, first, last);
    }
    for (int64_t output = begin; output < end; output++) {
        int64_t x = corner_of(&search, output, 0), y = corner_of(&search, output, 1);
        int64_t z = corner_of(&search, output, 2);
        ivec from = splat_int((int32_t)clamped(x, INT32_MIN, INT32_MAX));
        ivec to = splat_int((int32_t)clamped(x + search.size[0] - 1, INT32_MIN, INT32_MAX));
        /* No input lies on a line beyond int32. */
        int64_t y_start = clamped(INT32_MIN - y, 0, search.size[1]);
        int64_t y_stop = smaller(search.size[1], INT32_MAX - y + 1);
        int64_t z_stop = smaller(search.size[2], INT32_MAX - z + 1);
        for (int64_t k = clamped(INT32_MIN - z, 0, search.size[2]); k < z_stop; k++) {
            ivec plane = splat_int((int32_t)(z + k));
            for (int64_t j = y_start, line = k * search.size[1] + j; j < y_stop; j++, line++) {
                ivec row = splat_int((int32_t)(y + j));
                int64_t cursor = cursors[line];
                for (int64_t at = cursor;; at += LANES) {
                    ivec xs = (ivec)load(search.inputs[0] + at),
                         ys = (ivec)load(search.inputs[1] + at);
                    ivec zs = (ivec)load(search.inputs[2] + at);
                    ivec earlier = (zs < plane) | ((zs == plane) & (ys < row));
                    ivec on_line = (zs == plane) & (ys == row);
                    lane_set in_item = lanes_below(last - at);
                    int before = lane_count(lanes_of(earlier | (on_line & (xs < from))) & in_item);
                    int passed = lane_count(lanes_of(earlier | (on_line & (xs <= to))) & in_item);
                    write_pairs(&search, at + before, passed - before,
                                (uint32_t)(line * search.size[0] - x), pairs + count);
                    count += passed - before;
                    cursor += before;
                    if (passed < LANES)
                        break;
                }
                cursors[line] = cursor;
            }
        }
        ends[output - begin] = count;
    }
}

#endif
