/* Cutting rows of any lengths into pieces of equal work. */
#ifndef ROW_WORK_H
#define ROW_WORK_H

#include "core/integers.h"

/* Work is counted in values, and a row costs as much as `row_cost` of them. */
struct row_work {
    const int64_t *splits;
    int64_t row_count, value_count, row_cost;
};

static inline int64_t row_start(const struct row_work *rows, int64_t row)
{
    return clamped(rows->splits[row], 0, rows->value_count);
}

static inline int64_t work_before(const struct row_work *rows, int64_t row)
{
    return row_start(rows, row) - row_start(rows, 0) + row * rows->row_cost;
}

static inline int64_t first_row_from(const struct row_work *rows, int64_t work)
{
    int64_t low = 0, high = rows->row_count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (work_before(rows, middle) < work)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

#endif
