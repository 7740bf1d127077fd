/* Adds the features of a slot's pairs, weighted, to the bins of their cells. Part of tile.simd.c.
 */
#ifndef BINS_H
#define BINS_H

#include "prefetch.h"
#include "weights.h"

struct binning {
    const struct pairs *pairs;
    const struct window *window;
    const real *features;
    int64_t channels, begin, end;
    real *const *bin_of_cell;
    int64_t offset; /* added to each of those */
    int64_t steps[CORNERS];
};

enum { PAIRS_AHEAD = 16 };

ALWAYS_INLINE const real *features_of(const struct binning *job, const struct pairs *pairs,
                                      int64_t pair, int64_t channel, int64_t lanes)
{
    int64_t later = source_at(pairs, smaller(pair + PAIRS_AHEAD, pairs->count - 1));
    prefetch_values(job->features + later * job->channels + channel, lanes);
    return job->features + source_at(pairs, pair) * job->channels + channel;
}

/* `width` vectors of channels from `channel` on, of which the last has `last_lanes`. */
ALWAYS_INLINE void bin_vectors(struct binning job, int corners, int64_t channel, int width,
                               int64_t last_lanes)
{
    const struct pairs pairs = *job.pairs;
    int64_t place = job.begin - job.window->begin;
    for (int64_t pair = job.begin; pair < job.end; pair++, place++) {
        const real *features = features_of(&job, &pairs, pair, channel, width * (int64_t)LANES);
        real *const *bins = job.bin_of_cell + job.window->lowest_cell[place];
        vec values[4];
    UNROLLED for (int64_t v = 0; v < width; v++)
            values[v] = last_lanes < LANES ? load_first(features, last_lanes)
                                           : load(features + v * LANES);
        UNROLLED for (int corner = 0; corner < corners; corner++) {
            real *bin = bins[job.steps[corner]] + job.offset + channel;
            vec weight = splat(job.window->weights[corner][place]);
            UNROLLED for (int64_t v = 0; v < width; v++)
                store(bin + v * LANES, multiply_add(weight, values[v], load(bin + v * LANES)));
        }
    }
}

/* Bins that lie side by side are never written with a mask: a load that overlaps a masked store
 * has to wait for it to reach the cache. */
#define DEFINE_BIN_PIECE(name, lanes)                                                              \
    ALWAYS_INLINE void name(struct binning job, int corners, int64_t channel)                      \
    {                                                                                              \
        typedef real piece __attribute__((vector_size((lanes) * sizeof(real))));                   \
        const struct pairs pairs = *job.pairs;                                                     \
        int64_t place = job.begin - job.window->begin;                                             \
        for (int64_t pair = job.begin; pair < job.end; pair++, place++) {                          \
            real *const *bins = job.bin_of_cell + job.window->lowest_cell[place];                  \
            piece values, sum;                                                                     \
            memcpy(&values, features_of(&job, &pairs, pair, channel, 1),       \
                   sizeof values);                                                                 \
            UNROLLED for (int corner = 0; corner < corners; corner++) {                            \
                real *bin = bins[job.steps[corner]] + job.offset + channel;                        \
                memcpy(&sum, bin, sizeof sum);                                                     \
                sum += values * job.window->weights[corner][place];                                \
                memcpy(bin, &sum, sizeof sum);                                                     \
            }                                                                                      \
        }                                                                                          \
    }
DEFINE_BIN_PIECE(bin_four, 4)
DEFINE_BIN_PIECE(bin_two, 2)
DEFINE_BIN_PIECE(bin_one, 1)

ALWAYS_INLINE void bin_channels(struct binning job, int corners, bool bins_are_padded)
{
    int64_t channel = 0, lanes = LANES;
    for (; job.channels - channel >= 4 * lanes; channel += 4 * lanes)
        bin_vectors(job, corners, channel, 4, LANES);
    for (; job.channels - channel >= 2 * lanes; channel += 2 * lanes)
        bin_vectors(job, corners, channel, 2, LANES);
    for (; job.channels - channel >= (bins_are_padded ? 1 : lanes); channel += lanes)
        bin_vectors(job, corners, channel, 1, job.channels - channel);
    for (; LANES > 4 && job.channels - channel >= 4; channel += 4)
        bin_four(job, corners, channel);
    for (; LANES > 2 && job.channels - channel >= 2; channel += 2)
        bin_two(job, corners, channel);
    if (channel < job.channels)
        bin_one(job, corners, channel);
}

#endif
