/* For kernels that walk the rows of a segment with the channels in vector lanes. */
#ifndef SEGMENT_TILES_H
#define SEGMENT_TILES_H

#include "core/simd/arithmetic.h"
#include "segments.h"

enum { VECTORS_PER_TILE = 4, WIDE_ROWS_AHEAD = 24, NARROW_ROWS_AHEAD = 48 };

/* Some channels of one segment: `vectors` whole vectors, or one of which `width` lanes count. */
struct tile {
    int64_t segment, start, stop, channel, width;
    int vectors;
    const int32_t *members;
    int64_t channels;
    int64_t last_place; /* of all segments */
};

ALWAYS_INLINE struct tile first_tile(const struct segments *segments, int64_t segment,
                                     int64_t channels)
{
    return (struct tile){.segment = segment,
                         .start = segments->splits[segment],
                         .stop = segments->splits[segment + 1],
                         .width = channels,
                         .vectors = 1,
                         .members = segments->members,
                         .channels = channels,
                         .last_place = segments->splits[segments->count] - 1};
}

/* Runs the statement for each tile of the segment, with `vectors` known to the compiler. */
#define FOR_EACH_TILE(tile, statement)                                                             \
    do {                                                                                           \
        const int64_t step_ = (int64_t)VECTORS_PER_TILE * LANES;                                   \
        (tile).vectors = VECTORS_PER_TILE;                                                         \
        for ((tile).width = LANES; (tile).channel + step_ <= (tile).channels;                      \
             (tile).channel += step_)                                                              \
            (statement);                                                                           \
        for ((tile).vectors = 1; (tile).channel < (tile).channels; (tile).channel += LANES) {      \
            (tile).width = smaller((tile).channels - (tile).channel, LANES);                       \
            (statement);                                                                           \
        }                                                                                          \
    } while (0)

ALWAYS_INLINE vec load_lanes(const real *from, int64_t width)
{
    return width == LANES ? load(from) : load_first(from, width);
}

ALWAYS_INLINE void store_lanes(real *to, vec v, int64_t width)
{
    if (width == LANES)
        store(to, v);
    else
        store_first(to, v, width);
}

/* Where the tile starts in the row of the member at `place`. */
ALWAYS_INLINE int64_t offset_at(struct tile tile, int64_t place)
{
    return member_at(tile.members, place) * tile.channels + tile.channel;
}

/* Scattered wide rows go only to the second-level cache, which can wait for more lines at once. */
ALWAYS_INLINE void prefetch_line(const void *line, bool to_second_level)
{
    if (to_second_level)
        __builtin_prefetch(line, 0, 2);
    else
        __builtin_prefetch(line);
}

/* The tile in that row of `rows`. Prefetches a later one. */
ALWAYS_INLINE const real *tile_at(const real *rows, struct tile tile, int64_t place)
{
    if (tile.members || tile.vectors > 1) {
        int64_t ahead = tile.vectors > 1 ? WIDE_ROWS_AHEAD : NARROW_ROWS_AHEAD;
        const real *later = rows + offset_at(tile, smaller(place + ahead, tile.last_place));
        UNROLLED_FOR (int byte = 0; byte < tile.vectors * VEC_BYTES; byte += 64)
            prefetch_line((const char *)later + byte, tile.members && tile.vectors > 1);
        if (tile.vectors > 1)
            prefetch_line(later + (int64_t)tile.vectors * LANES - 1, tile.members);
    }
    return rows + offset_at(tile, place);
}

#endif
