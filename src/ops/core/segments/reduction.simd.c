#include "reduction.h"

#include "compensated.h"
#include "tiles.h"

/* A plain sum adds blocks of this many values, and then the blocks, which bounds its error. */
enum { TERMS_PER_BLOCK = 64 };

/* Integers travel in the same vectors as floats. */
enum method {
    BLOCKED_SUM,
    WIDENED_SUM,
    COMPENSATED_SUM,
    INTEGER_SUM,
    FLOAT_EXTREME,
    EXTREME_FROM_INFINITY,
    INTEGER_EXTREME
};

/* Winners are int64, so those of a vector come in parts. GCC takes anything wider than a register
 * through the stack, and stalls on it. */
enum { WINNER_PARTS = sizeof(int64_t) / REAL_BYTES, WINNERS_PER_PART = LANES / WINNER_PARTS };
typedef int64_t wide_winners __attribute__((vector_size(VEC_BYTES)));
typedef lane_int narrow_winners __attribute__((vector_size(WINNERS_PER_PART * REAL_BYTES)));

ALWAYS_INLINE real *results_of(const struct reduction *reduction, struct tile tile)
{
    return (real *)reduction->results + tile.segment * tile.channels + tile.channel;
}

ALWAYS_INLINE vec fill_of(const struct reduction *reduction)
{
    return (vec)splat_int((lane_int)(REAL_BYTES == 4 ? reduction->fill.i32 : reduction->fill.i64));
}

/* Returns whether all the sums are finite. */
ALWAYS_INLINE bool store_sums(const struct reduction *reduction, struct tile tile, const vec *sums)
{
    vec any = sums[0];
    UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
        vec result =
            reduction->reducer == REDUCE_MEAN ? sums[v] / (real)(tile.stop - tile.start) : sums[v];
        store_lanes(results_of(reduction, tile) + v * LANES, result, tile.width);
        any = v ? any + sums[v] : any;
    }
    return lanes_of(absolute(any) < (real)INFINITY) == ALL_LANES;
}

ALWAYS_INLINE bool blocked_sum(const struct reduction *reduction, struct tile tile)
{
    vec totals[VECTORS_PER_TILE] = {0};
    int64_t place = tile.start;
    do {
        vec sums[VECTORS_PER_TILE] = {0};
        int64_t stop = smaller(place + TERMS_PER_BLOCK, tile.stop);
        do {
            const real *values = tile_at(reduction->values, tile, place);
            UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
                sums[v] += load_lanes(values + v * LANES, tile.width);
        } while (++place < stop);
        UNROLLED_FOR (int v = 0; v < tile.vectors; v++)
            totals[v] += sums[v];
    } while (place < tile.stop);
    return store_sums(reduction, tile, totals);
}

/* Up to four floats a row, added as doubles. */
ALWAYS_INLINE bool widened_sum(const struct reduction *reduction, struct tile tile)
{
    typedef float four_floats __attribute__((vector_size(WIDENED_CHANNELS * sizeof(float))));
    typedef double four_doubles __attribute__((vector_size(WIDENED_CHANNELS * sizeof(double))));
    four_floats floats;
    four_doubles sums = {0};
    for (int64_t place = tile.start; place < tile.stop; place++) {
        const real *values = tile_at(reduction->values, tile, place);
        if (tile.width == WIDENED_CHANNELS) {
            memcpy(&floats, values, sizeof floats);
        } else {
            vec row = load_first(values, tile.width);
            memcpy(&floats, &row, sizeof floats);
        }
        sums += (four_doubles){floats[0], floats[1], floats[2], floats[3]};
    }
    if (reduction->reducer == REDUCE_MEAN)
        sums /= (double)(tile.stop - tile.start);
    floats = __builtin_convertvector(sums, four_floats);
    UNROLLED_FOR (int channel = 0; channel < WIDENED_CHANNELS; channel++)
        if (channel < tile.width)
            results_of(reduction, tile)[channel] = floats[channel];
    return true;
}

/* Adds the values in pairs, and the pairs with compensation: two roundings in all. */
ALWAYS_INLINE bool compensated_sum(const struct reduction *reduction, struct tile tile)
{
    vec sums[VECTORS_PER_TILE], lost[VECTORS_PER_TILE] = {0};
    /* An odd count starts with half a pair, without a branch. */
    int64_t is_even = (tile.stop - tile.start + 1) & 1;
    const real *a = tile_at(reduction->values, tile, tile.start),
               *b = tile_at(reduction->values, tile, tile.start + is_even);
    UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
        sums[v] = load_lanes(a + v * LANES, tile.width) +
                  (vec)((ivec)load_lanes(b + v * LANES, tile.width) & (lane_int)-is_even);
    for (int64_t place = tile.start + is_even + 1; place < tile.stop; place += 2) {
        a = tile_at(reduction->values, tile, place);
        b = tile_at(reduction->values, tile, place + 1);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
            ADD_COMPENSATED(sums[v], lost[v],
                            load_lanes(a + v * LANES, tile.width) +
                                load_lanes(b + v * LANES, tile.width));
    }
    UNROLLED_FOR (int v = 0; v < tile.vectors; v++)
        sums[v] += lost[v];
    return store_sums(reduction, tile, sums);
}

/* Returns false if a sum wrapped round: it then differed in sign from both of its terms. */
ALWAYS_INLINE bool integer_sum(const struct reduction *reduction, struct tile tile)
{
    uvec sums[VECTORS_PER_TILE] = {0}, wrapped = {0};
    for (int64_t place = tile.start; place < tile.stop; place++) {
        const real *values = tile_at(reduction->values, tile, place);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
            uvec term = (uvec)load_lanes(values + v * LANES, tile.width), sum = sums[v] + term;
            wrapped |= (sum ^ sums[v]) & (sum ^ term);
            sums[v] = sum;
        }
    }
    lane_int *results = (lane_int *)results_of(reduction, tile);
    UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
        store_lanes((real *)results + v * LANES, (vec)sums[v], tile.width);
    if (reduction->reducer == REDUCE_MEAN)
        for (int64_t i = 0; i < tile.vectors * tile.width; i++)
            results[i] /= (lane_int)(tile.stop - tile.start);
    return !any_lane((ivec)wrapped < 0);
}

/* A lane of -1 becomes `none`. */
ALWAYS_INLINE void store_winners(int64_t *to, ivec winners, int64_t base, int64_t width,
                                 bool may_lack, int64_t none)
{
    if (width < LANES || (may_lack && any_lane(winners < 0))) {
        for (int64_t lane = 0; lane < width; lane++)
            to[lane] = may_lack && winners[lane] < 0 ? none : winners[lane] + base;
        return;
    }
    narrow_winners parts[WINNER_PARTS];
    memcpy(parts, &winners, sizeof parts);
    UNROLLED_FOR (int64_t part = 0; part < WINNER_PARTS; part++)
        store(to + part * WINNERS_PER_PART,
              (vec)(__builtin_convertvector(parts[part], wide_winners) + base));
}

/* A minimum is the maximum of the values with their order flipped. */
ALWAYS_INLINE bool extreme_of_tile(const struct reduction *reduction, struct tile tile,
                                   enum method method)
{
    const bool from_infinity = method == EXTREME_FROM_INFINITY;
    ivec flip = reduction->reducer == REDUCE_MAX ? splat_int(0)
                : method == INTEGER_EXTREME      ? splat_int(-1)
                                                 : (ivec)splat((real)-0.0);
    int64_t base = tile.members ? 0 : tile.start, place = tile.start;
    vec best[VECTORS_PER_TILE], winners[VECTORS_PER_TILE];
    if (from_infinity) {
        UNROLLED_FOR (int v = 0; v < tile.vectors; v++) {
            best[v] = splat(-INFINITY);
            winners[v] = (vec)splat_int(-1);
        }
    } else {
        const real *values = tile_at(reduction->values, tile, place);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
            best[v] = (vec)((ivec)load_lanes(values + v * LANES, tile.width) ^ flip);
            winners[v] = (vec)splat_int((lane_int)(member_at(tile.members, place) - base));
        }
        place++;
    }
    for (; place < tile.stop; place++) {
        vec member = (vec)splat_int((lane_int)(member_at(tile.members, place) - base));
        const real *values = tile_at(reduction->values, tile, place);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
            vec value = (vec)((ivec)load_lanes(values + v * LANES, tile.width) ^ flip);
            if (method == FLOAT_EXTREME) {
                ivec stays = (value <= best[v]) | (best[v] != best[v]); // NOLINT: for NaN
                best[v] = choose(stays, best[v], value);
                winners[v] = choose(stays, winners[v], member);
            } else {
                ivec wins = from_infinity ? value > best[v] : (ivec)value > (ivec)best[v];
                best[v] = choose(wins, value, best[v]);
                winners[v] = choose(wins, member, winners[v]);
            }
        }
    }
    UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
        vec result = (vec)((ivec)best[v] ^ flip);
        if (from_infinity)
            result = choose((ivec)winners[v] >= 0, result, fill_of(reduction));
        store_lanes(results_of(reduction, tile) + v * LANES, result, tile.width);
        if (reduction->winners)
            store_winners(reduction->winners + tile.segment * tile.channels + tile.channel +
                              v * LANES,
                          (ivec)winners[v], base, tile.width, from_infinity, reduction->no_winner);
    }
    return true;
}

/* Returns whether the results can be trusted. */
ALWAYS_INLINE bool reduce_tile(const struct reduction *reduction, struct tile tile,
                               enum method method)
{
    return method == BLOCKED_SUM       ? blocked_sum(reduction, tile)
           : method == WIDENED_SUM     ? widened_sum(reduction, tile)
           : method == COMPENSATED_SUM ? compensated_sum(reduction, tile)
           : method == INTEGER_SUM     ? integer_sum(reduction, tile)
                                       : extreme_of_tile(reduction, tile, method);
}

static void clear_segment(const struct reduction *reduction, int64_t segment)
{
    int64_t channels = reduction->channels, none = reduction->no_winner;
    for (int64_t i = 0; i < channels; i += LANES)
        store_lanes((real *)reduction->results + segment * channels + i, fill_of(reduction),
                    smaller(channels - i, LANES));
    for (int64_t i = 0; reduction->winners && i < channels; i++)
        reduction->winners[segment * channels + i] = none;
}

/* `narrow` if the channels fit one vector, when the loops around it would cost the most. */
ALWAYS_INLINE int64_t reduce_each(const struct reduction *shared, int64_t begin, int64_t end,
                                  enum method method, bool narrow)
{
    const struct reduction reduction = *shared;
    for (int64_t segment = begin; segment < end; segment++) {
        struct tile tile = first_tile(&reduction.segments, segment, reduction.channels);
        bool trusted = true;
        if (tile.stop - tile.start > LONGEST_SEGMENT)
            return segment;
        if (tile.start == tile.stop) {
            clear_segment(shared, segment);
        } else if (narrow && method <= COMPENSATED_SUM && tile.stop - tile.start == 1) {
            vec only = load_lanes(tile_at(reduction.values, tile, tile.start), tile.width);
            store_lanes(results_of(&reduction, tile), only, tile.width);
        } else if (narrow) {
            trusted = reduce_tile(&reduction, tile, method);
        } else {
            FOR_EACH_TILE(tile, trusted &= reduce_tile(&reduction, tile, method));
        }
        if (!trusted)
            return segment;
    }
    return end;
}

ALWAYS_INLINE int64_t reduce_floats(const struct reduction *reduction, int64_t begin, int64_t end,
                                    enum method method)
{
    return reduction->channels <= LANES ? reduce_each(reduction, begin, end, method, true)
                                        : reduce_each(reduction, begin, end, method, false);
}

int64_t VARIANT(reduce_short_segments)(const struct reduction *reduction, int64_t begin,
                                       int64_t end)
{
    bool extreme = is_extreme(reduction->reducer);
    if (holds_integers(reduction))
        return extreme ? reduce_each(reduction, begin, end, INTEGER_EXTREME, false)
                       : reduce_each(reduction, begin, end, INTEGER_SUM, false);
    if (extreme)
        return reduction->starts_from_infinity
                   ? reduce_floats(reduction, begin, end, EXTREME_FROM_INFINITY)
                   : reduce_floats(reduction, begin, end, FLOAT_EXTREME);
    if (REAL_BYTES == 4 && reduction->compensates && reduction->channels <= WIDENED_CHANNELS)
        return reduce_each(reduction, begin, end, WIDENED_SUM, true);
    return REAL_BYTES == 4 && reduction->compensates
               ? reduce_floats(reduction, begin, end, COMPENSATED_SUM)
               : reduce_floats(reduction, begin, end, BLOCKED_SUM);
}

int64_t VARIANT(reduction_vector_bytes)(void)
{
    return sizeof(vec);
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

void VARIANT(spread_to_members)(const struct reduction *shared, int64_t begin, int64_t end)
{
    const struct reduction reduction = *shared;
    const int64_t *splits = reduction.segments.splits, channels = reduction.channels;
    int64_t segment = o3l_row_of(splits, reduction.segments.count, begin);
    for (int64_t place = begin; place < end; place++) {
        while (splits[segment + 1] <= place)
            segment++;
        int64_t member = member_at(reduction.segments.members, place), row = segment * channels;
        real *to = (real *)reduction.values + member * channels;
        const real *results = (const real *)reduction.results + row;
        if (is_extreme(reduction.reducer)) {
            share_with_winner(to, results, reduction.winners + row, member, channels);
            continue;
        }
        for (int64_t channel = 0; channel < channels; channel += LANES) {
            int64_t width = smaller(channels - channel, LANES);
            vec share = load_lanes(results + channel, width);
            if (reduction.reducer == REDUCE_MEAN)
                share /= (real)(splits[segment + 1] - splits[segment]);
            store_lanes(to + channel, share, width);
        }
    }
}
