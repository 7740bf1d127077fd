/* Sums, means and extremes of the rows of a matrix, by segment; and their gradients. */
#ifndef REDUCTION_H
#define REDUCTION_H

#include "core/simd/variants.h"
#include "segments.h"

enum reducer { REDUCE_SUM, REDUCE_MEAN, REDUCE_MIN, REDUCE_MAX };

struct reduction {
    struct segments segments;
    enum reducer reducer;
    o3l_dtype dtype; /* f32 or f64; for reduce_segments also i32 or i64 */
    int64_t channels;
    void *values;     /* a row for each member */
    void *results;    /* a row for each segment */
    int64_t *winners; /* like the results: the first member that holds the extreme. May be NULL. */
};

/* From the values to the results and winners. An empty segment gives 0 and -1. NaN wins. */
int reduce_segments(o3l_call *call, const struct reduction *reduction);

/* The gradient: from the results, and the winners of an extreme, to the values. */
int spread_segments(o3l_call *call, const struct reduction *reduction);

/* The longest segment that the kernel reduces. */
enum { LONGEST_SEGMENT = 4096 };

/* Stops at a segment that is too long, and returns its number, or else `end`. No integer means. */
typedef int64_t reduce_kernel(const struct reduction *reduction, int64_t begin, int64_t end);
DECLARE_VARIANTS(reduce_kernel, reduce_short_segments);

/* Serves the members at the places from `begin` to `end`. */
typedef void spread_kernel(const struct reduction *reduction, int64_t begin, int64_t end);
DECLARE_VARIANTS(spread_kernel, spread_to_members);

#endif
