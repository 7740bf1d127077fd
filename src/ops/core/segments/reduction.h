/* Sums, means and extremes of the rows of a matrix, by segment; and their gradients. */
#ifndef REDUCTION_H
#define REDUCTION_H

#include "core/simd/variants.h"
#include "segments.h"

O3L_CHOICES(reducer, REDUCE_SUM, REDUCE_MEAN, REDUCE_MIN, REDUCE_MAX);

struct reduction {
    struct segments segments;
    enum reducer reducer;
    o3l_dtype dtype; /* f32 or f64; for reduce_segments also i32 or i64 */
    int64_t channels;
    void *values;     /* a row for each member */
    void *results;    /* a row for each segment */
    int64_t *winners; /* like the results: the first member that holds the extreme. May be NULL. */

    /* torch_scatter's rules. Integer sums wrap round. NaN never wins, nor does the infinity that
     * loses to every number. Where nothing wins the result is 0, and the winner `member_count`. */
    bool is_lenient;
    int64_t member_count;

    /* Set by reduce_segments: */
    bool compensates; /* Sums of f32 are as good as if rounded twice. */
    bool is_partial;  /* Where nothing wins, the result is that infinity. */
};

/* From the values to the results and winners. An empty segment gives 0 and -1, and NaN wins. A sum
 * of floats is infinite only if the true sum is too large, and one of integers is then an error.
 * The mean of integers is exact, and cut toward zero. */
int reduce_segments(o3l_call *call, const struct reduction *reduction);

/* The gradient: from the results, and the winners of an extreme, to the values. */
int spread_segments(o3l_call *call, const struct reduction *reduction);

static inline bool is_extreme(enum reducer reducer)
{
    return reducer == REDUCE_MIN || reducer == REDUCE_MAX;
}

static inline bool holds_integers(const struct reduction *reduction)
{
    return reduction->dtype == O3L_I32 || reduction->dtype == O3L_I64;
}

static inline int64_t no_winner(const struct reduction *reduction)
{
    return reduction->is_lenient ? reduction->member_count : -1;
}

/* The longest segment that the kernel reduces. */
enum { LONGEST_SEGMENT = 4096 };

/* A mean of at most so many f32 channels is added in doubles. */
enum { WIDENED_CHANNELS = 4 };

/* Stops at a segment that is too long, or whose sums may have overflowed on the way, and returns
 * its number, or else `end`. In the second case, the sums that are finite are good. */
typedef int64_t reduce_kernel(const struct reduction *reduction, int64_t begin, int64_t end);
DECLARE_VARIANTS(reduce_kernel, reduce_short_segments);

typedef int64_t width_query(void);
DECLARE_VARIANTS(width_query, reduction_vector_bytes);

/* Serves the members at the places from `begin` to `end`. */
typedef void spread_kernel(const struct reduction *reduction, int64_t begin, int64_t end);
DECLARE_VARIANTS(spread_kernel, spread_to_members);

#endif
