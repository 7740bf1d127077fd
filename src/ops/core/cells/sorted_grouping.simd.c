/* Plain loops, which the compiler vectorises. */
#include "sorted_grouping.h"

#include "core/simd/simd.h"

#if REAL_BYTES == 4

ALWAYS_INLINE int64_t measure_each(const int32_t *cells, int dims, int64_t count,
                                   bool drops_outside, struct cell_box *result)
{
    struct cell_box box;
    for (int axis = 0; axis < MAX_DIMS; axis++) {
        box.low[axis] = INT32_MAX;
        box.high[axis] = INT32_MIN;
    }
    int32_t inside = 0, dropped = drops_outside ? -1 : 0;
    for (int64_t i = 0; i < count; i++) {
        int32_t signs = 0;
        for (int axis = 0; axis < dims; axis++) {
            int32_t cell = cells[i * dims + axis], low = cell >> 31 & dropped ? INT32_MAX : cell;
            box.low[axis] = low < box.low[axis] ? low : box.low[axis];
            box.high[axis] = cell > box.high[axis] ? cell : box.high[axis];
            signs |= cell;
        }
        inside += signs >= 0;
    }
    *result = box;
    return inside;
}

int64_t VARIANT(measure_cells)(const int32_t *cells, int dims, int64_t count, bool drops_outside,
                               struct cell_box *box)
{
    return dims == 3 ? measure_each(cells, 3, count, drops_outside, box)
                     : measure_each(cells, dims, count, drops_outside, box);
}

#endif
