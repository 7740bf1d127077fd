/* With channels first, a node's values lie far apart, and gathering them is slow. So a task
 * transposes LANES channels into a table with one vector for each node, works on whole vectors, and
 * transposes the result back. For *.simd.c files. */
#ifndef SLAB_H
#define SLAB_H

#include "blend.h"
#include "core/integers.h"
#include "core/simd/arithmetic.h"
#include "core/simd/transpose.h"
#include "corners.h"

enum {
    VALUES_PER_TASK = 1 << 17,
    POINTS_PER_TASK = 32 * STRIP,
    /* The threads may share one slab of so many points, instead of each taking its own. */
    LARGE_SLAB = 32 * POINTS_PER_TASK
};

/* Up to LANES channels of one item. */
struct slab {
    int64_t channels, points, nodes;
    const int32_t *indices;
    const real *weights, *from;
    real *to;
    const real *coords;
    int32_t side;
    vec *table;      /* a vector for each node, or for each point when gathering; or NULL */
    int64_t columns; /* of `from` */
};

ALWAYS_INLINE int corner_count(enum blend_layout layout)
{
    return layout == THREE_TOGETHER ? 3 : 8;
}

ALWAYS_INLINE int64_t place_of(struct slab slab, enum blend_layout layout, int64_t point,
                               int64_t corner)
{
    return layout == THREE_TOGETHER ? 3 * point + corner : corner * slab.points + point;
}

/* In bounds even if another thread writes to the indices. */
ALWAYS_INLINE int64_t node_at(struct slab slab, int64_t place)
{
    int64_t node = (uint32_t)slab.indices[place];
    return node < slab.nodes ? node : 0;
}

/* Makes `count` vectors, up to STRIP, from rows that lie `stride` apart. */
static inline void rows_to_vectors(vec *vectors, const real *rows, int64_t stride, int64_t channels,
                                   int64_t count)
{
    /* Rows are often a power of two apart, and would evict each other if they were read in turn. */
    _Alignas(64) real strip[LANES][STRIP];
    for (int64_t c = 0; c < LANES; c++) {
        int64_t given = c < channels ? count : 0;
        if (given)
            memcpy(strip[c], rows + c * stride, (size_t)given * sizeof(real));
        for (int64_t i = given; i < count || i % LANES; i++)
            strip[c][i] = 0;
    }
    for (int64_t i = 0; i < count; i += LANES) {
        vec square[LANES];
        UNROLLED_FOR (int c = 0; c < LANES; c++)
            square[c] = load(strip[c] + i);
        transpose(square);
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            vectors[i + lane] = square[lane];
    }
}

static inline void vectors_to_rows(const vec *vectors, real *rows, int64_t stride, int64_t channels,
                                   int64_t count)
{
    _Alignas(64) real strip[LANES][STRIP];
    for (int64_t i = 0; i < count; i += LANES) {
        vec square[LANES];
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            square[lane] = vectors[i + lane];
        transpose(square);
        UNROLLED_FOR (int c = 0; c < LANES; c++)
            store(strip[c] + i, square[c]);
    }
    for (int64_t c = 0; c < channels; c++)
        memcpy(rows + c * stride, strip[c], (size_t)count * sizeof(real));
}

static inline int fill_table(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct slab *slab = context;
    for (int64_t first = begin; first < end; first += STRIP)
        rows_to_vectors(slab->table + first, slab->from + first, slab->columns, slab->channels,
                        smaller(end - first, STRIP));
    return O3L_OK;
}

ALWAYS_INLINE bool fills_lanes(struct slab slab)
{
    return 4 * slab.channels > LANES;
}

/* Slabs pass on the `room` for it, which starts as NULL, since new pages are slow. */
static inline int make_table(o3l_call *call, struct slab *slab, vec **room)
{
    if (!*room)
        *room = o3l_scratch(call, slab->columns + LANES, sizeof(vec));
    return !(slab->table = *room) ||
           o3l_parallel_for(call, slab->columns, POINTS_PER_TASK, fill_table, slab);
}

static inline int64_t slab_count(const struct blend *blend)
{
    return blend->items * pieces_of(blend->channels, LANES);
}

static inline int64_t slabs_per_task(const struct blend *blend)
{
    return VALUES_PER_TASK / LANES / (blend->points + blend->nodes) + 1;
}

static inline struct slab slab_at(const struct blend *blend, int64_t number, bool spreads)
{
    int64_t per_item = pieces_of(blend->channels, LANES), item = number / per_item;
    int64_t channel = number % per_item * LANES, row = item * blend->channels + channel;
    struct slab slab = {.channels = smaller(blend->channels - channel, LANES),
                        .points = blend->points,
                        .nodes = blend->nodes,
                        .to = (real *)blend->to + row * (spreads ? blend->nodes : blend->points),
                        .side = blend->side,
                        .columns = spreads ? blend->points : blend->nodes};
    slab.from = (const real *)blend->from + row * slab.columns;
    if (blend->layout == EIGHT_APART && !spreads) {
        slab.coords = (const real *)blend->coords + item * 3 * blend->points;
    } else {
        int64_t place = item * blend->points * corner_count(blend->layout);
        slab.indices = blend->indices + place;
        slab.weights = (const real *)blend->weights + place;
    }
    return slab;
}

#endif
