/* The contract cannot say "finite if some pair uses it", so that is checked here. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "convolution.h"

enum { PAIRS_PER_POLL = 1 << 18 };

struct table {
    const char *name;
    const void *values;
    int64_t rows, columns;
    bool doubles, refuses_zero;
};

/* Without a branch, so that the compiler vectorises it. */
static bool any_fault(const struct table *table, int64_t begin, int64_t end)
{
    int32_t fault = 0;
    if (table->doubles) {
        const double *values = table->values, least = table->refuses_zero ? DBL_TRUE_MIN : 0;
        for (int64_t i = begin; i < end; i++)
            fault |= !((fabs(values[i]) >= least) & (fabs(values[i]) <= DBL_MAX));
    } else {
        const float *values = table->values, least = table->refuses_zero ? FLT_TRUE_MIN : 0;
        for (int64_t i = begin; i < end; i++)
            fault |= !((fabsf(values[i]) >= least) & (fabsf(values[i]) <= FLT_MAX));
    }
    return fault;
}

static double value_at(const struct table *table, int64_t place)
{
    return table->doubles ? ((const double *)table->values)[place]
                          : ((const float *)table->values)[place];
}

static int check_row(o3l_call *call, const struct table *table, int64_t row, int64_t pair)
{
    for (int64_t column = 0; column < table->columns; column++) {
        int64_t place = row * table->columns + column;
        if (any_fault(table, place, place + 1))
            return o3l_fail(call, O3L_BAD_VALUE,
                            "%s must be finite%s where a pair uses it, got %g at [%" PRId64
                            ", %" PRId64 "] for pair %" PRId64,
                            table->name, table->refuses_zero ? " and not zero" : "",
                            value_at(table, place), row, column, pair);
    }
    return O3L_OK;
}

static int check_table(o3l_call *call, const struct pairs *pairs, const struct table *table,
                       bool by_source)
{
    if (!any_fault(table, 0, table->rows * table->columns))
        return O3L_OK;
    if (table->rows == 1)
        return check_row(call, table, 0, 0);
    for (int64_t i = 0; i < (by_source ? pairs->count : pairs->row_count); i++) {
        if (i % PAIRS_PER_POLL == 0 && o3l_poll(call) != O3L_OK)
            return O3L_FAILED;
        if (by_source ? check_row(call, table, source_at(pairs, i), i)
                      : pairs->splits[i] < pairs->splits[i + 1] &&
                            check_row(call, table, i, pairs->splits[i]))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int check_geometry(o3l_call *call, const struct convolution *convolution)
{
    const struct geometry *geometry = convolution->geometry;
    const struct pairs *pairs = &convolution->pairs;
    bool doubles = convolution->dtype == O3L_F64;
    struct table offset = {"offset", geometry->offset, 1, 3, doubles, false},
                 rows = {"out_positions",  geometry->row_positions,
                         pairs->row_count, 3,
                         doubles,          false},
                 sources = {"inp_positions",
                            geometry->source_positions,
                            pairs->source_count,
                            3,
                            doubles,
                            false},
                 extents = {"extents",
                            geometry->extents,
                            geometry->extent_rows,
                            geometry->extent_columns,
                            doubles,
                            true};
    for (int axis = 0; axis < 3 && !geometry->align_corners; axis++)
        if (any_fault(&offset, axis, axis + 1))
            return o3l_fail(call, O3L_BAD_VALUE, "offset must be finite, got %g at [%d]",
                            value_at(&offset, axis), axis);
    if (check_table(call, pairs, &rows, false) || check_table(call, pairs, &sources, true))
        return O3L_FAILED;
    return check_table(call, pairs, &extents, geometry->centred_on_source);
}
