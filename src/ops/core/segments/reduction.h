/* Sums, means and extremes of the rows of a matrix, by segment; and their gradients. */
#ifndef REDUCTION_H
#define REDUCTION_H

#include "core/simd/variants.h"
#include "segments.h"

O3L_CHOICES(reducer, REDUCE_SUM, REDUCE_MEAN, REDUCE_MIN, REDUCE_MAX);

/* One value, in the member of its dtype. */
union element {
    float f32;
    double f64;
    int32_t i32;
    int64_t i64;
};

struct reduction {
    struct segments segments;
    enum reducer reducer;
    o3l_dtype dtype; /* f32 or f64; for reduce_segments also i32 or i64 */
    int64_t channels;
    void *values;     /* a row for each member */
    void *results;    /* a row for each segment */
    int64_t *winners; /* like the results: the first member that holds the extreme. May be NULL. */

    /* What a segment gets if it is empty, or if nothing wins. `no_winner` must be no member. */
    union element fill;
    int64_t no_winner;

    /* An extreme of floats starts from the infinity that loses to every number, and only a better
     * value wins. Otherwise it starts from the first member, and NaN wins. */
    bool starts_from_infinity;
    bool wraps; /* A sum of integers that does not fit wraps round, and is no error. */

    bool compensates; /* Set by reduce_segments: sums of f32 are as good as if rounded twice. */
};

/* From the values to the results and winners. A sum of floats is infinite only if the true sum is
 * too large. The mean of integers is exact, and cut toward zero. */
int reduce_segments(o3l_call *call, const struct reduction *reduction);

/* The gradient: from the results, and the winners of an extreme, to the values. A row of the values
 * that is no member is not written. */
int spread_segments(o3l_call *call, const struct reduction *reduction);

/* The same, with zeros for those of the `rows` that are no members. */
int spread_to_all_rows(o3l_call *call, const struct reduction *reduction, int64_t rows);

/* Sets `result`, of i32 or i64, or fails if the sum of that segment does not fit and may not wrap.
 */
int store_exact_sum(o3l_call *call, __int128 sum, o3l_dtype dtype, bool wraps, int64_t segment,
                    void *result);

static inline bool is_extreme(enum reducer reducer)
{
    return reducer == REDUCE_MIN || reducer == REDUCE_MAX;
}

static inline bool holds_integers(const struct reduction *reduction)
{
    return reduction->dtype == O3L_I32 || reduction->dtype == O3L_I64;
}

/* The longest segment that the kernel reduces. */
enum { LONGEST_SEGMENT = 4096 };

/* A mean of at most so many f32 channels is added in doubles. */
enum { WIDENED_CHANNELS = 4 };

/* Stops at a segment that is too long, or whose sums may have overflowed on the way, and returns
 * its number, or else `end`. In the second case, the sums that are finite are good. */
typedef int64_t reduce_kernel(const struct reduction *reduction, int64_t begin, int64_t end);
DECLARE_VARIANTS(reduce_kernel, reduce_short_segments);

/* The same for a mean of floats or an extreme, of one channel, without a list of members. */
DECLARE_VARIANTS(reduce_kernel, reduce_short_runs);

typedef int64_t width_query(void);
DECLARE_VARIANTS(width_query, reduction_vector_bytes);

/* Serves the members at the places from `begin` to `end`. */
typedef void spread_kernel(const struct reduction *reduction, int64_t begin, int64_t end);
DECLARE_VARIANTS(spread_kernel, spread_to_members);

#endif
