/* Every convolution, and the gradient of its features, is one sum:
 *
 *     result[row] = sum over the row's pairs of  scale * features[source] @ (the pair's matrix)
 *
 * The matrix is one cell of the filter, or a blend of the cells around a displacement. */
#ifndef CONVOLUTION_H
#define CONVOLUTION_H

#include <stdbool.h>

#include "core/segments/segments.h"
#include "core/simd/variants.h"

struct pairs {
    int64_t count, row_count, source_count;
    const int64_t *splits;
    const int32_t *sources;
    const void *cells; /* NULL in a continuous convolution */
    bool cells_are_bytes;
    const void *scales; /* NULL if all are 1 */
};

O3L_CHOICES(mapping, BALL_TO_CUBE_RADIAL, BALL_TO_CUBE_VOLUME_PRESERVING, IDENTITY);
O3L_CHOICES(interpolation, LINEAR, LINEAR_BORDER, NEAREST_NEIGHBOR);

struct geometry {
    const void *row_positions, *source_positions, *extents, *offset;
    int64_t extent_rows, extent_columns;
    int64_t sides[3];       /* of the filter: x, y, z */
    bool centred_on_source; /* The filter sits on the source, and has that point's extent. */
    bool align_corners;
    enum mapping mapping;
    enum interpolation interpolation;
};

/* In values, from one cell, input channel or output channel to the next. `in` or `out` is 1. */
struct filter_strides {
    int64_t cell, in, out;
};

struct convolution {
    o3l_dtype dtype;
    struct pairs pairs;
    const struct geometry *geometry; /* NULL in a sparse convolution */
    int64_t cell_count, in_channels, out_channels;
    const void *features, *filters;
    struct filter_strides strides;
};

/* The scale of a pair is its importance * the importance of one end / the total of the other. */
struct scaling {
    const void *pair_importance, *point_importance;
    const void *source_totals;
    const int64_t *source_splits; /* Their differences stand in for absent source_totals. */
    bool normalize, transposed;
};

/* The runtime has checked the lists, but another thread may change them. These stay in bounds. */

static inline int64_t split_at(const struct pairs *pairs, int64_t row)
{
    return clamped(pairs->splits[row], 0, pairs->count);
}

static inline int64_t source_at(const struct pairs *pairs, int64_t pair)
{
    return smaller((uint32_t)pairs->sources[pair], pairs->source_count - 1);
}

static inline int32_t cell_at(const struct pairs *pairs, int64_t pair, int64_t cell_count)
{
    uint32_t cell = pairs->cells_are_bytes ? ((const uint8_t *)pairs->cells)[pair]
                                           : ((const uint32_t *)pairs->cells)[pair];
    return (int32_t)smaller(cell, cell_count - 1);
}

/* Sets `count` items, and up to FILL_STEP more: a loop that mostly runs once is not mispredicted.
 */
enum { FILL_STEP = 16 };
static inline void fill_padded(int32_t *items, int64_t count, int32_t value)
{
    int64_t done = 0;
    do {
        for (int i = 0; i < FILL_STEP; i++)
            items[done + i] = value;
    } while ((done += FILL_STEP) < count);
}

/* Work is counted in pairs, and a row counts as one more. */
static inline int64_t work_of(const struct pairs *pairs)
{
    return pairs->count + pairs->row_count;
}

int64_t first_row_from_work(const struct pairs *pairs, int64_t work);

/* The same pairs, grouped by source and in their old order within each group. */
int invert_pairs(o3l_call *call, const struct convolution *convolution, struct pairs *inverse);

/* Refuses what is not finite, and a zero extent, if a pair uses it. */
int check_geometry(o3l_call *call, const struct convolution *convolution);

/* The kernels need at least one pair, and one channel on each side. */

/* Sets pairs->scales. */
typedef int scale_pairs_kernel(o3l_call *call, const struct scaling *scaling, struct pairs *pairs);
DECLARE_VARIANTS(scale_pairs_kernel, scale_pairs);

typedef int convolve_kernel(o3l_call *call, const struct convolution *convolution, void *result);
DECLARE_VARIANTS(convolve_kernel, convolve);

typedef int filter_gradient_kernel(o3l_call *call, const struct convolution *convolution,
                                   const void *row_gradients, void *result);
DECLARE_VARIANTS(filter_gradient_kernel, filter_gradient);

/* What each pair adds to the loss is its scale times its response:
 *
 *     response = features[source] @ (the pair's matrix) @ row_gradients[row]
 *
 * Either `responses` or `by_source` is given, and the kernel sets what is given. */
struct pair_gradients {
    const void *row_gradients;
    void *responses;

    /* The derivatives of the loss by each pair's source position and extent: x, y, z for each. */
    void *by_source, *by_extent;           /* The second is NULL if all pairs share one extent. */
    double extent_sums[3], offset_sums[3]; /* over all pairs; set with `by_source` */
};
typedef int pair_gradients_kernel(o3l_call *call, const struct convolution *convolution,
                                  struct pair_gradients *gradients);
DECLARE_VARIANTS(pair_gradients_kernel, find_pair_gradients);

/* The gradients of what the scales are made of. One that is not wanted is NULL. */
struct scaling_gradients {
    void *of_pairs, *of_rows;
    /* On entry the responses. Then each pair's part in the gradient of its source's importance, or
     * in a transpose of its source's total. */
    void *shares;
};
typedef int scaling_gradients_kernel(o3l_call *call, const struct scaling *scaling,
                                     const struct pairs *pairs,
                                     const struct scaling_gradients *gradients);
DECLARE_VARIANTS(scaling_gradients_kernel, find_scaling_gradients);

#endif
