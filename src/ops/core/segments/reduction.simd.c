#include "reduction.h"

#include "core/simd/arithmetic.h"

/* A sum adds blocks of this many values, and then the blocks, which bounds its error. */
enum { BLOCK = 64, TILE = 4, WIDE_ROWS_AHEAD = 24, NARROW_ROWS_AHEAD = 48 };

/* Winners are int64, so those of a vector come in parts. GCC takes anything wider than a register
 * through the stack, and stalls on it. */
enum { WINNER_PARTS = sizeof(int64_t) / REAL_BYTES, WINNERS_PER_PART = LANES / WINNER_PARTS };
typedef int64_t wide_winners __attribute__((vector_size(VEC_BYTES)));
typedef lane_int narrow_winners __attribute__((vector_size(WINNERS_PER_PART * REAL_BYTES)));

/* Some channels of one segment: `vectors` whole vectors, or one of which `width` lanes count. */
struct tile {
    int64_t segment, start, stop, channel, width;
    int vectors;
    int64_t last_place; /* of all segments */
};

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

/* Scattered wide rows go only to the second-level cache, which can wait for more lines at once. */
ALWAYS_INLINE void prefetch_line(const void *line, bool to_second_level)
{
    if (to_second_level)
        __builtin_prefetch(line, 0, 2);
    else
        __builtin_prefetch(line);
}

ALWAYS_INLINE const real *values_at(const struct reduction *job, struct tile tile, int64_t place)
{
    const real *values = (const real *)job->values + tile.channel;
    const int32_t *members = job->segments.members;
    if (members || tile.vectors > 1) {
        int64_t ahead = tile.vectors > 1 ? WIDE_ROWS_AHEAD : NARROW_ROWS_AHEAD;
        const real *later =
            values + member_at(members, smaller(place + ahead, tile.last_place)) * job->channels;
        UNROLLED_FOR (int byte = 0; byte < tile.vectors * VEC_BYTES; byte += 64)
            prefetch_line((const char *)later + byte, members && tile.vectors > 1);
        if (tile.vectors > 1)
            prefetch_line(later + (int64_t)tile.vectors * LANES - 1, members);
    }
    return values + member_at(members, place) * job->channels;
}

/* Integers travel in the same vectors, and wrap round. */
ALWAYS_INLINE vec add(vec a, vec b, bool integers)
{
    return integers ? (vec)((uvec)a + (uvec)b) : a + b;
}

ALWAYS_INLINE void sum_tile(const struct reduction *job, struct tile tile, bool integers)
{
    vec total[TILE] = {0};
    int64_t place = tile.start;
    do {
        vec sum[TILE] = {0};
        int64_t stop = smaller(place + BLOCK, tile.stop);
        do {
            const real *values = values_at(job, tile, place);
            UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
                sum[v] = add(sum[v], load_lanes(values + v * LANES, tile.width), integers);
        } while (++place < stop);
        UNROLLED_FOR (int v = 0; v < tile.vectors; v++)
            total[v] = add(total[v], sum[v], integers);
    } while (place < tile.stop);
    real *results = (real *)job->results + tile.segment * job->channels + tile.channel;
    UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
        if (!integers && job->reducer == REDUCE_MEAN)
            total[v] /= (real)(tile.stop - tile.start);
        store_lanes(results + v * LANES, total[v], tile.width);
    }
}

ALWAYS_INLINE void store_winners(int64_t *to, ivec winners, int64_t base, int64_t width)
{
    if (width < LANES) {
        for (int64_t lane = 0; lane < width; lane++)
            to[lane] = winners[lane] + base;
        return;
    }
    narrow_winners parts[WINNER_PARTS];
    memcpy(parts, &winners, sizeof parts);
    UNROLLED_FOR (int64_t part = 0; part < WINNER_PARTS; part++)
        store(to + part * WINNERS_PER_PART,
              (vec)(__builtin_convertvector(parts[part], wide_winners) + base));
}

/* A minimum is the maximum of the values with their order flipped. */
ALWAYS_INLINE void extreme_of_tile(const struct reduction *job, struct tile tile, bool integers)
{
    ivec flip = job->reducer == REDUCE_MAX ? splat_int(0)
                : integers                 ? splat_int(-1)
                                           : (ivec)splat((real)-0.0);
    int64_t base = job->segments.members ? 0 : tile.start;
    vec best[TILE], winners[TILE];
    const real *values = values_at(job, tile, tile.start);
    UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
        best[v] = (vec)((ivec)load_lanes(values + v * LANES, tile.width) ^ flip);
        winners[v] =
            (vec)splat_int((lane_int)(member_at(job->segments.members, tile.start) - base));
    }
    for (int64_t place = tile.start + 1; place < tile.stop; place++) {
        vec member = (vec)splat_int((lane_int)(member_at(job->segments.members, place) - base));
        values = values_at(job, tile, place);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
            vec value = (vec)((ivec)load_lanes(values + v * LANES, tile.width) ^ flip);
            ivec stays = integers ? (ivec)value <= (ivec)best[v]
                                  : (value <= best[v]) | (best[v] != best[v]); // NOLINT: for NaN
            best[v] = choose(stays, best[v], value);
            winners[v] = choose(stays, winners[v], member);
        }
    }
    UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
        int64_t at = tile.segment * job->channels + tile.channel + v * LANES;
        store_lanes((real *)job->results + at, (vec)((ivec)best[v] ^ flip), tile.width);
        if (job->winners)
            store_winners(job->winners + at, (ivec)winners[v], base, tile.width);
    }
}

ALWAYS_INLINE void reduce_tile(const struct reduction *job, struct tile tile, bool extreme,
                               bool integers)
{
    if (extreme)
        extreme_of_tile(job, tile, integers);
    else
        sum_tile(job, tile, integers);
}

ALWAYS_INLINE void reduce_wide_segment(const struct reduction *job, struct tile tile, bool extreme,
                                       bool integers)
{
    const int64_t step = (int64_t)TILE * LANES;
    for (tile.vectors = TILE, tile.width = LANES; tile.channel + step <= job->channels;
         tile.channel += step)
        reduce_tile(job, tile, extreme, integers);
    for (tile.vectors = 1; tile.channel < job->channels; tile.channel += LANES) {
        tile.width = smaller(job->channels - tile.channel, LANES);
        reduce_tile(job, tile, extreme, integers);
    }
}

static void clear_segment(const struct reduction *job, int64_t segment)
{
    memset((real *)job->results + segment * job->channels, 0, job->channels * sizeof(real));
    if (job->winners)
        memset(job->winners + segment * job->channels, -1, job->channels * sizeof(int64_t));
}

/* `narrow` if the channels fit one vector, when the loops around it would cost the most. */
ALWAYS_INLINE int64_t reduce_each(const struct reduction *reduction, int64_t begin, int64_t end,
                                  bool extreme, bool integers, bool narrow)
{
    const struct reduction job = *reduction;
    int64_t last_place = job.segments.splits[job.segments.count] - 1;
    for (int64_t segment = begin; segment < end; segment++) {
        int64_t start = job.segments.splits[segment], stop = job.segments.splits[segment + 1];
        if (stop - start > LONGEST_SEGMENT)
            return segment;
        struct tile tile = {segment, start, stop, 0, job.channels, 1, last_place};
        if (start == stop) {
            clear_segment(reduction, segment);
        } else if (narrow && !extreme && stop - start == 1) {
            vec only = load_lanes(values_at(&job, tile, start), tile.width);
            store_lanes((real *)job.results + segment * job.channels, only, tile.width);
        } else if (narrow) {
            reduce_tile(&job, tile, extreme, integers);
        } else {
            reduce_wide_segment(&job, tile, extreme, integers);
        }
    }
    return end;
}

int64_t VARIANT(reduce_short_segments)(const struct reduction *job, int64_t begin, int64_t end)
{
    bool integers = job->dtype == O3L_I32 || job->dtype == O3L_I64;
    bool extreme = job->reducer >= REDUCE_MIN;
    if (integers)
        return extreme ? reduce_each(job, begin, end, true, true, false)
                       : reduce_each(job, begin, end, false, true, false);
    if (job->channels <= LANES)
        return extreme ? reduce_each(job, begin, end, true, false, true)
                       : reduce_each(job, begin, end, false, false, true);
    return extreme ? reduce_each(job, begin, end, true, false, false)
                   : reduce_each(job, begin, end, false, false, false);
}

/* A plain loop, which the compiler vectorises. */
ALWAYS_INLINE void share_with_winner(real *restrict to, const real *results, const int64_t *winners,
                                     int64_t member, int64_t channels)
{
    for (int64_t channel = 0; channel < channels; channel++) {
        real share = results[channel];
        to[channel] = winners[channel] == member ? share : 0;
    }
}

void VARIANT(spread_to_members)(const struct reduction *reduction, int64_t begin, int64_t end)
{
    const struct reduction job = *reduction;
    const int64_t *splits = job.segments.splits;
    int64_t segment = row_holding(splits, job.segments.count, begin);
    for (int64_t place = begin; place < end; place++) {
        while (splits[segment + 1] <= place)
            segment++;
        int64_t member = member_at(job.segments.members, place), row = segment * job.channels;
        real *to = (real *)job.values + member * job.channels;
        const real *results = (const real *)job.results + row;
        if (job.reducer >= REDUCE_MIN) {
            share_with_winner(to, results, job.winners + row, member, job.channels);
            continue;
        }
        for (int64_t channel = 0; channel < job.channels; channel += LANES) {
            int64_t width = smaller(job.channels - channel, LANES);
            vec share = load_lanes(results + channel, width);
            if (job.reducer == REDUCE_MEAN)
                share /= (real)(splits[segment + 1] - splits[segment]);
            store_lanes(to + channel, share, width);
        }
    }
}
