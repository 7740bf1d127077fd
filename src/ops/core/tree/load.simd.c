#include "load.h"

#include "core/integers.h"
#include "core/simd/transpose.h"

enum { TILE = 512 }; /* points whose rows stay in the cache while their axes are copied */

ALWAYS_INLINE void copy_axes(const struct forest *forest, const real *restrict rows, int64_t begin,
                             int64_t end, int64_t first_axis, int64_t axis_count, int64_t dims)
{
    real *restrict columns = forest->columns;
    int64_t stride = forest->stride;
    for (int64_t i = begin; i < end; i++)
        for (int64_t axis = first_axis; axis < first_axis + axis_count; axis++)
            columns[axis * stride + i] = rows[i * dims + axis];
}

/* Copies up to LANES axes, and tells whether all their values are finite. */
static bool load_tile(const struct forest *forest, const real *rows, int64_t begin, int64_t end,
                      int64_t first_axis, int64_t axis_count)
{
    int64_t dims = forest->dims, next = begin;
    for (; axis_count == LANES && next + LANES <= end; next += LANES) {
        vec square[LANES];
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            square[i] = load(rows + (next + i) * dims + first_axis);
        transpose(square);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            store(forest_column(forest, first_axis + i) + next, square[i]);
    }
    if (dims == 3 && axis_count == 3)
        copy_axes(forest, rows, next, end, 0, 3, 3);
    else
        copy_axes(forest, rows, next, end, first_axis, axis_count, dims);
    lane_int non_finite = 0;
    for (int64_t axis = first_axis; axis < first_axis + axis_count; axis++)
        for (int64_t i = begin; i < end; i++)
            non_finite |= forest_column(forest, axis)[i] * 0 != 0;
    return !non_finite;
}

static int drop_non_finite(o3l_call *call, const struct forest *forest, struct span span,
                           int32_t *finite_count)
{
    int64_t kept = span.begin, end = (int64_t)span.begin + span.count, work = 0;
    for (int64_t i = span.begin; i < end; i++) {
        bool finite = true;
        for (int64_t axis = 0; axis < forest->dims; axis++) {
            real *column = forest_column(forest, axis);
            column[kept] = column[i];
            finite &= isfinite(column[i]) != 0;
        }
        forest->indices[kept] = (lane_int)i;
        kept += finite;
        if (o3l_poll_after(call, &work, forest->dims) != O3L_OK)
            return O3L_FAILED;
    }
    for (int64_t i = span.begin, next_kept = i, dropped = kept; i < end; i++)
        if (next_kept < kept && forest->indices[next_kept] == i)
            next_kept++;
        else
            forest->indices[dropped++] = (lane_int)i;
    *finite_count = (int32_t)(kept - span.begin);
    return O3L_OK;
}

int VARIANT(load_span)(o3l_call *call, const struct forest *forest, const real *rows,
                       struct span span, int32_t *finite_count)
{
    int64_t end = (int64_t)span.begin + span.count, work = 0;
    bool is_finite = true;
    for (int64_t begin = span.begin; begin < end; begin += TILE) {
        int64_t stop = smaller(end, begin + TILE);
        for (int64_t axis = 0; axis < forest->dims; axis += LANES) {
            int64_t axis_count = smaller(forest->dims - axis, LANES);
            is_finite &= load_tile(forest, rows, begin, stop, axis, axis_count);
            /* The first tile touches a new page in every column, which is slow. */
            int64_t steps = begin == span.begin && axis ? O3L_STEPS_PER_POLL : stop - begin;
            if (o3l_poll_after(call, &work, steps) != O3L_OK)
                return O3L_FAILED;
        }
        for (int64_t i = begin; i < stop; i++)
            forest->indices[i] = (lane_int)i;
    }
    *finite_count = span.count;
    return is_finite ? O3L_OK : drop_non_finite(call, forest, span, finite_count);
}
