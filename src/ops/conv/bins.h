/* Adds up a slot's weighted features for each cell. Part of tile.simd.c.
 *
 * The sums are made in a grid with a bin for every cell, which stays in the nearest cache. Moving
 * a bin out leaves it at zero. Bins are padded, because a load that overlaps a masked store has to
 * wait for it. */
#ifndef BINS_H
#define BINS_H

#include "prefetch.h"
#include "weights.h"

enum { PAIRS_AHEAD = 16, SHORT_LANES = 16 / REAL_BYTES };
typedef real short_vec __attribute__((vector_size(16)));

static inline int64_t grid_stride(int64_t channels)
{
    return channels <= SHORT_LANES ? SHORT_LANES : pieces_of(channels, LANES) * LANES;
}

struct binning {
    struct pairs pairs;
    const struct window *window;
    const real *features;
    real *grid;
    int64_t channels, begin, end;
    int64_t x, y, z; /* how far on the next cell is along each axis; 0 if there is none */
};

ALWAYS_INLINE int64_t corner_step(const struct binning *binning, int corner)
{
    return (corner & 1 ? binning->x : 0) + (corner & 2 ? binning->y : 0) +
           (corner & 4 ? binning->z : 0);
}

ALWAYS_INLINE void load_channels(vec *values, const real *features, int width, int64_t lanes)
{
    values[0] = lanes < LANES ? load_first(features, lanes) : load(features);
    UNROLLED_FOR (int64_t v = 1; v < width; v++)
        values[v] = load(features + v * LANES);
}

/* `width` vectors of channels from `channel` on, or for width 0 a short one. A single vector may
 * have fewer `lanes`. */
ALWAYS_INLINE void bin_vectors(const struct binning binning, int corners, int64_t channel,
                               int width, int64_t lanes)
{
    int64_t place = binning.begin - binning.window->begin, stride = grid_stride(binning.channels);
    for (int64_t pair = binning.begin; pair < binning.end; pair++, place++) {
        int64_t later =
            source_at(&binning.pairs, smaller(pair + PAIRS_AHEAD, binning.pairs.count - 1));
        prefetch_values(binning.features + later * binning.channels + channel,
                        width * (int64_t)LANES);
        const real *features =
            binning.features + source_at(&binning.pairs, pair) * binning.channels + channel;
        real *lowest = binning.grid + binning.window->lowest_cell[place] * stride + channel;
        vec values[4];
        load_channels(values, features, width, lanes);
        short_vec few;
        memcpy(&few, values, sizeof few);
        UNROLLED_FOR (int corner = 0; corner < corners; corner++) {
            real *bin = lowest + corner_step(&binning, corner) * stride;
            real weight = binning.window->weights[corner][place];
            if (!width)
                *(short_vec *)bin += weight * few;
            UNROLLED_FOR (int v = 0; v < width; v++)
                ((vec *)bin)[v] = multiply_add(splat(weight), values[v], ((vec *)bin)[v]);
        }
    }
}

ALWAYS_INLINE void fill_grid(const struct binning *binning, int corners)
{
    int64_t channel = 0, lanes = LANES;
    if (binning->channels <= SHORT_LANES) {
        bin_vectors(*binning, corners, 0, 0, binning->channels);
        return;
    }
    for (; binning->channels - channel >= 4 * lanes; channel += 4 * lanes)
        bin_vectors(*binning, corners, channel, 4, LANES);
    for (; binning->channels - channel >= 2 * lanes; channel += 2 * lanes)
        bin_vectors(*binning, corners, channel, 2, LANES);
    for (; channel < binning->channels; channel += lanes)
        bin_vectors(*binning, corners, channel, 1, binning->channels - channel);
}

/* Moves the bins of `cells`, or with NULL the first `count`, to places `to_stride` apart. Each
 * takes its padding along, which the next may overwrite. */
ALWAYS_INLINE void move_bins(const struct binning *binning, const int32_t *cells, int64_t count,
                             real *to, int64_t to_stride)
{
    int64_t stride = grid_stride(binning->channels);
    real *grid = binning->grid;
    for (int64_t i = 0; stride < LANES && i < count; i++) {
        short_vec *bin = (short_vec *)grid + (cells ? cells[i] : i);
        memcpy(to + i * to_stride, bin, sizeof *bin);
        *bin = (short_vec){0};
    }
    for (int64_t i = 0; stride >= LANES && i < count; i++) {
        real *bin = grid + (cells ? cells[i] : i) * stride;
        for (int64_t channel = 0; channel < stride; channel += LANES) {
            store(to + i * to_stride + channel, load(bin + channel));
            store(bin + channel, splat(0));
        }
    }
}

#endif
