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

/* Sets sums[begin] to sums[end - 1]; to 0 for a row that is too long. False if one is not finite.
 */
typedef bool sum_rows_kernel(const struct rows *rows, int64_t begin, int64_t end);
DECLARE_VARIANTS(sum_rows_kernel, sum_rows);

#endif
