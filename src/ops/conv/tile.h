/* A tile is a run of rows, restated as terms that each use one matrix, and grouped by matrix.
 *
 * In a sparse convolution a term is a pair, and its values are the source's features, in place. In
 * a continuous one it is a bin: the weighted sum of all that a row sends to one cell. With few
 * channels, a row's bins for all cells make one long term, and the whole filter one matrix. */
#ifndef TILE_H
#define TILE_H

#include "weights.h"

struct term {
    const real *values;
    real scale;
    int32_t slot;
};

/* A row, or a part of a long one. */
struct slot {
    int32_t row;
    bool is_first, is_last;
};

struct group {
    int32_t matrix, begin, end;
};

/* This many terms past the last may be read, to prefetch their values. */
enum { SPARE_TERMS = 160 };

/* What a task goes through: the pairs in this range, of the rows in that one. */
struct pair_range {
    int64_t pair, end_pair, row, end_row;
};

struct tiling {
    const struct convolution *convolution;
    int64_t matrix_count, depth; /* A term has `depth` values. */
    int64_t bin_stride;          /* between the values of two terms */
    int64_t max_slots, max_terms;
    int64_t work_per_task;
    bool whole_filter;
    struct tile **tiles; /* one for each worker */
};

struct tile {
    struct slot *slots;
    struct group *groups;
    struct term *terms;
    int32_t slot_count, group_count;
    vec *sums; /* These two are for the pass to make and use. */
    double *long_row;

    /* The rest is private. */
    const struct tiling *tiling;
    struct pair_range rest;
    bool inside_row;
    int64_t products_since_poll;
    int32_t term_count;
    int32_t *term_matrices, *term_slots; /* before grouping */
    int32_t *matrix_counts;
    struct window *window;
    real *grid, *bins;
    struct marks {
        uint32_t as_lowest, as_corner;
    } *marks; /* for each cell: the last slot to use it in either way */
    uint32_t last_mark;
};

/* A pass keeps `slot_bytes` of its own for each slot. */
int VARIANT(plan_tiles)(o3l_call *call, const struct convolution *convolution, int64_t slot_bytes,
                        struct tiling *tiling);

/* This worker's tile, set to the start of the range; or NULL. */
struct tile *VARIANT(start_tiles)(o3l_call *call, const struct tiling *tiling,
                                  struct pair_range range);

/* False when the range is used up. */
bool VARIANT(next_tile)(struct tile *tile);

static inline int poll_products(o3l_call *call, struct tile *tile, int64_t products)
{
    if ((tile->products_since_poll += products) < 1 << 24)
        return O3L_OK;
    tile->products_since_poll = 0;
    return o3l_poll(call);
}

#endif
