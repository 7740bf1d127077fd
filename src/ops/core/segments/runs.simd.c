/* Segments of single values that lie side by side. Here the lanes run along a segment, and one that
 * fits a vector takes no branch that depends on its length. */
#include "reduction.h"

#include "core/simd/arithmetic.h"

enum { DOUBLES = VEC_BYTES / sizeof(double) };
typedef real narrow_vec __attribute__((vector_size(DOUBLES * REAL_BYTES)));

/* Where the last vector of a run starts. It has from 1 to LANES values. */
ALWAYS_INLINE int64_t last_vector(int64_t count)
{
    return (int64_t)((uint64_t)(count - 1) / LANES * LANES);
}

ALWAYS_INLINE dvec add_as_doubles(dvec sums, vec terms)
{
    narrow_vec parts[LANES / DOUBLES];
    memcpy(parts, &terms, sizeof parts);
    UNROLLED_FOR (int part = 0; part < LANES / DOUBLES; part++)
        sums += __builtin_convertvector(parts[part], dvec);
    return sums;
}

ALWAYS_INLINE double sum_of_run(const real *values, int64_t count)
{
    int64_t last = last_vector(count);
    dvec sums = add_as_doubles((dvec){0}, load_first(values + last, count - last));
    for (int64_t i = 0; i < last; i += LANES)
        sums = add_as_doubles(sums, load(values + i));
    double sum = 0;
    UNROLLED_FOR (int lane = 0; lane < DOUBLES; lane++)
        sum += sums[lane];
    return sum;
}

enum comparison { INTEGERS, NAN_WINS, FROM_INFINITY };

ALWAYS_INLINE vec greater_of(vec value, vec best, enum comparison comparison)
{
    return comparison == INTEGERS ? choose((ivec)value > (ivec)best, value, best)
                                  : maximum(value, best);
}

ALWAYS_INLINE vec greatest_in_all_lanes(vec best, enum comparison comparison)
{
    if (comparison != INTEGERS)
        return splat(highest(best));
    UNROLLED_FOR (int half = LANES / 2; half > 0; half /= 2) {
        vec other = best;
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++)
            other[lane] = best[lane ^ half];
        best = greater_of(other, best, INTEGERS);
    }
    return best;
}

ALWAYS_INLINE lane_set winning_lanes(vec value, vec best, enum comparison comparison, bool has_nan)
{
    if (comparison == INTEGERS)
        return lanes_of((ivec)value == (ivec)best);
    return lanes_of(has_nan ? value != value : value == best); // NOLINT: for NaN
}

/* The first place of the maximum of the values with the bits of `flip` flipped, or -1 for none. */
ALWAYS_INLINE int64_t winner_of_run(const real *values, int64_t count, ivec flip,
                                    enum comparison comparison)
{
    const vec least = comparison == INTEGERS ? splat((real)-0.0) : splat(-INFINITY);
    int64_t last = last_vector(count);
    vec tail = (vec)((ivec)load_first(values + last, count - last) ^ flip);
    tail = choose(first_lanes(count - last), tail, least);
    vec best = greater_of(tail, least, comparison);
    ivec is_nan = tail != tail; // NOLINT
    for (int64_t i = 0; i < last; i += LANES) {
        vec value = (vec)((ivec)load(values + i) ^ flip);
        best = greater_of(value, best, comparison);
        is_nan |= value != value; // NOLINT
    }
    best = greatest_in_all_lanes(best, comparison);
    if (comparison == FROM_INFINITY && best[0] == -INFINITY)
        return -1;
    bool has_nan = comparison == NAN_WINS && any_lane(is_nan);
    /* From the back and to the end, which is more predictable than stopping at the winner. The
     * place stays in the run even if another thread changes the values. */
    lane_set lanes =
        winning_lanes(tail, best, comparison, has_nan) | 1U << (uint64_t)(count - 1) % LANES;
    int64_t place = last + __builtin_ctz(lanes);
    for (int64_t i = last - LANES; i >= 0; i -= LANES) {
        lanes = winning_lanes((vec)((ivec)load(values + i) ^ flip), best, comparison, has_nan);
        int64_t earlier = i + __builtin_ctz(lanes | 1U << LANES);
        place += (earlier - place) & -(int64_t)(lanes != 0);
    }
    return place;
}

ALWAYS_INLINE int64_t find_extremes(struct reduction reduction, int64_t begin, int64_t end,
                                    enum comparison comparison)
{
    const real *values = reduction.values;
    ivec flip = reduction.reducer == REDUCE_MAX ? splat_int(0)
                : comparison == INTEGERS        ? splat_int(-1)
                                                : (ivec)splat((real)-0.0);
    for (int64_t segment = begin; segment < end; segment++) {
        int64_t start = reduction.segments.splits[segment];
        int64_t count = reduction.segments.splits[segment + 1] - start;
        if (count > LONGEST_SEGMENT)
            return segment;
        int64_t place = count ? winner_of_run(values + start, count, flip, comparison) : -1;
        memcpy((real *)reduction.results + segment,
               place < 0 ? (const void *)&reduction.fill : values + start + place, sizeof(real));
        if (reduction.winners)
            reduction.winners[segment] = place < 0 ? reduction.no_winner : start + place;
    }
    return end;
}

static int64_t find_means(struct reduction reduction, int64_t begin, int64_t end)
{
    real *results = reduction.results;
    for (int64_t segment = begin; segment < end; segment++) {
        int64_t start = reduction.segments.splits[segment];
        int64_t count = reduction.segments.splits[segment + 1] - start;
        if (count > LONGEST_SEGMENT)
            return segment;
        if (!count) {
            memcpy(results + segment, &reduction.fill, sizeof(real));
            continue;
        }
        double sum = sum_of_run((const real *)reduction.values + start, count);
        results[segment] = (real)(sum / (double)count);
        if (!isfinite(sum))
            return segment;
    }
    return end;
}

int64_t VARIANT(reduce_short_runs)(const struct reduction *reduction, int64_t begin, int64_t end)
{
    if (reduction->reducer == REDUCE_MEAN)
        return find_means(*reduction, begin, end);
    if (holds_integers(reduction))
        return find_extremes(*reduction, begin, end, INTEGERS);
    if (reduction->starts_from_infinity)
        return find_extremes(*reduction, begin, end, FROM_INFINITY);
    return find_extremes(*reduction, begin, end, NAN_WINS);
}
