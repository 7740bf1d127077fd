/* A segment's rows are read from memory once, and stay in cache for the later passes. */
#include "softmax.h"

#include "core/segments/compensated.h"
#include "core/segments/tiles.h"

/* exp(x) for x <= 0, as 2^n exp(r) with |r| <= ln(2) / 2 and a Taylor polynomial. Results below the
 * smallest normal number are 0. NaN stays. */
ALWAYS_INLINE vec exponential(vec x)
{
    enum { FRACTION_BITS = REAL_BYTES == 4 ? 23 : 52, DEGREE = REAL_BYTES == 4 ? 7 : 13 };
    static const double factorials[] = {
        1, 1, 2, 6, 24, 120, 720, 5040, 40320, 362880, 3628800, 39916800, 479001600, 6227020800};
    const real least = REAL_BYTES == 4 ? (real)-87.33 : (real)-708.39;
    /* n times the first part of ln(2) is exact. */
    const real ln2_high = REAL_BYTES == 4 ? (real)0x1.62ep-1 : (real)0x1.62e42feep-1;
    const real ln2_low =
        REAL_BYTES == 4 ? (real)0x1.0bfbe8e7bcd5ep-15 : (real)0x1.a39ef35793c76p-33;
    /* Adding this rounds to an integer, and leaves the biased exponent of 2^n in the low bits. */
    const real shift = REAL_BYTES == 4 ? (real)(0x1.8p23 + 127) : (real)(0x1.8p52 + 1023);
    ivec vanishes = x < least;
    x = choose(vanishes, splat(0), x);
    vec shifted = multiply_add(x, splat((real)1.4426950408889634), splat(shift)),
        n = shifted - shift;
    vec r = multiply_add(n, splat(-ln2_low), multiply_add(n, splat(-ln2_high), x));
    vec series = splat((real)(1 / factorials[DEGREE]));
    UNROLLED_FOR (int power = DEGREE - 1; power >= 0; power--)
        series = multiply_add(series, r, splat((real)(1 / factorials[power])));
    return choose(vanishes, splat(0), series * (vec)((uvec)shifted << FRACTION_BITS));
}

/* Only a long segment polls, since for_each_segment cuts between short ones. */
ALWAYS_INLINE bool is_cancelled(o3l_call *call, struct tile tile, int64_t place)
{
    return o3l_poll_step(call, place - tile.start) != O3L_OK;
}

ALWAYS_INLINE int softmax_of_tile(o3l_call *call, const struct softmax *softmax, struct tile tile)
{
    const real *x = softmax->x;
    real *out = softmax->out;
    vec most[VECTORS_PER_TILE], sums[VECTORS_PER_TILE] = {0}, lost[VECTORS_PER_TILE] = {0};
    UNROLLED_FOR (int v = 0; v < tile.vectors; v++)
        most[v] = splat(-INFINITY);
    for (int64_t place = tile.start; place < tile.stop; place++) {
        const real *row = tile_at(x, tile, place);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
            most[v] = maximum(load_lanes(row + v * LANES, tile.width), most[v]);
        if (is_cancelled(call, tile, place))
            return O3L_FAILED;
    }
    for (int64_t place = tile.start; place < tile.stop; place++) {
        int64_t at = tile_at(out, tile, place) - out;
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
            vec power = exponential(load_lanes(x + at + v * LANES, tile.width) - most[v]);
            store_lanes(out + at + v * LANES, power, tile.width);
            ADD_COMPENSATED(sums[v], lost[v], power);
        }
        if (is_cancelled(call, tile, place))
            return O3L_FAILED;
    }
    UNROLLED_FOR (int v = 0; v < tile.vectors; v++)
        sums[v] = 1 / (sums[v] + lost[v]);
    for (int64_t place = tile.start; place < tile.stop; place++) {
        real *row = out + offset_at(tile, place);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
            store_lanes(row + v * LANES, load_lanes(row + v * LANES, tile.width) * sums[v],
                        tile.width);
        if (is_cancelled(call, tile, place))
            return O3L_FAILED;
    }
    return O3L_OK;
}

ALWAYS_INLINE int sum_products(o3l_call *call, const real *a, const real *b, struct tile tile,
                               vec *sums)
{
    vec lost[VECTORS_PER_TILE] = {0};
    for (int64_t place = tile.start; place < tile.stop; place++) {
        const real *row_a = tile_at(a, tile, place), *row_b = tile_at(b, tile, place);
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++)
            ADD_COMPENSATED(sums[v], lost[v],
                            load_lanes(row_a + v * LANES, tile.width) *
                                load_lanes(row_b + v * LANES, tile.width));
        if (is_cancelled(call, tile, place))
            return O3L_FAILED;
    }
    UNROLLED_FOR (int v = 0; v < tile.vectors; v++)
        sums[v] += lost[v];
    return O3L_OK;
}

ALWAYS_INLINE int gradient_of_tile(o3l_call *call, const struct softmax *softmax, struct tile tile)
{
    const real *y = softmax->y, *g = softmax->g, *h = softmax->h, *factors = h ? h : y;
    vec g_sums[VECTORS_PER_TILE] = {0}, h_sums[VECTORS_PER_TILE] = {0};
    if (sum_products(call, g, y, tile, g_sums) || (h && sum_products(call, h, y, tile, h_sums)))
        return O3L_FAILED;
    for (int64_t place = tile.start; place < tile.stop; place++) {
        UNROLLED_FOR (int64_t v = 0; v < tile.vectors; v++) {
            int64_t at = offset_at(tile, place) + v * LANES;
            vec gradient = load_lanes(g + at, tile.width);
            vec result = load_lanes(factors + at, tile.width) * (gradient - g_sums[v]);
            store_lanes((real *)softmax->out + at, h ? result - gradient * h_sums[v] : result,
                        tile.width);
        }
        if (is_cancelled(call, tile, place))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(softmax_of_segments)(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct softmax softmax = *(const struct softmax *)context;
    int status = O3L_OK;
    for (int64_t segment = begin; segment < end && !status; segment++) {
        struct tile tile = first_tile(&softmax.segments, segment, softmax.channels);
        FOR_EACH_TILE(tile, status = status || softmax_of_tile(call, &softmax, tile));
    }
    return status;
}

int VARIANT(softmax_gradient_of_segments)(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct softmax softmax = *(const struct softmax *)context;
    int status = O3L_OK;
    for (int64_t segment = begin; segment < end && !status; segment++) {
        struct tile tile = first_tile(&softmax.segments, segment, softmax.channels);
        FOR_EACH_TILE(tile, status = status || gradient_of_tile(call, &softmax, tile));
    }
    return status;
}
