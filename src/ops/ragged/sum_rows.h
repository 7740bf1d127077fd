#ifndef SUM_ROWS_H
#define SUM_ROWS_H

#include <stdbool.h>

#include "core/simd/variants.h"

/* The longest row that the kernel sums. Longer ones are the op's to cut up. */
enum { LONGEST_ROW = 1 << 16 };

struct rows {
    const void *values;
    int64_t value_count;
    const int64_t *splits;
    void *sums;
    o3l_dtype dtype;
};

/* Sets `sums` for each row of the splits, which may cover any part of the values. A sum of integers
 * that does not fit is an error, unless it `wraps`. */
int sum_each_row(o3l_call *call, const o3l_array *values, const int64_t *splits, o3l_array *sums,
                 bool wraps);

/* Sets sums[begin] to sums[end - 1]; to 0 for a row that is too long. False if one is not finite,
 * or if integers wrapped round on the way. */
typedef bool sum_rows_kernel(const struct rows *rows, int64_t begin, int64_t end);
DECLARE_VARIANTS(sum_rows_kernel, sum_rows);

#endif
