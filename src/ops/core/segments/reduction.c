/* The kernel serves short segments. This file cuts up long ones, and redoes sums that overflowed.
 */
#include "reduction.h"

#include <inttypes.h>
#include <math.h>

#include "compensated.h"
#include "core/arrays.h"

enum { VALUES_PER_TASK = 1 << 19, MEMBER_COST = 4, PIECE_LENGTH = 256 };

static int64_t members_per_task(const struct reduction *reduction)
{
    return VALUES_PER_TASK / (reduction->channels + MEMBER_COST) + 1;
}

static int64_t length_of(const struct reduction *reduction, int64_t segment)
{
    return reduction->segments.splits[segment + 1] - reduction->segments.splits[segment];
}

static double real_in(const struct reduction *reduction, const void *data, int64_t at)
{
    return real_at(&(o3l_array){.data = (void *)data, .dtype = reduction->dtype}, at);
}

static void set_real_result(const struct reduction *reduction, int64_t at, double value)
{
    set_real_at(&(o3l_array){.data = reduction->results, .dtype = reduction->dtype}, at, value);
}

/* Sums of one segment in 128 bits: a row of them for each `grain` of its members. */
struct exact_sums {
    const struct reduction *reduction;
    int64_t start, grain;
    __int128 *sums;
};

static int sum_exactly(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct exact_sums *exact = context;
    const struct reduction reduction = *exact->reduction;
    __int128 *sums = exact->sums + begin / exact->grain * reduction.channels;
    for (int64_t channel = 0; channel < reduction.channels; channel++) {
        __int128 sum = 0;
        for (int64_t place = exact->start + begin; place < exact->start + end; place++) {
            int64_t at =
                member_at(reduction.segments.members, place) * reduction.channels + channel;
            sum += reduction.dtype == O3L_I64 ? ((const int64_t *)reduction.values)[at]
                                              : ((const int32_t *)reduction.values)[at];
        }
        sums[channel] = sum;
    }
    return O3L_OK;
}

int store_exact_sum(o3l_call *call, __int128 sum, o3l_dtype dtype, bool wraps, int64_t segment,
                    void *result)
{
    bool wide = dtype == O3L_I64;
    if (sum != (wide ? (int64_t)sum : (int32_t)sum) && !wraps)
        return o3l_fail(call, O3L_BAD_VALUE,
                        "values has a sum that does not fit %s, about %.3g in segment %" PRId64
                        ": convert them to %s",
                        wide ? "int64" : "int32", (double)sum, segment, wide ? "float64" : "int64");
    if (wide)
        *(int64_t *)result = (int64_t)sum;
    else
        *(int32_t *)result = (int32_t)sum;
    return O3L_OK;
}

static int reduce_integers(o3l_call *call, const struct reduction *reduction, int64_t segment)
{
    int64_t length = length_of(reduction, segment), channels = reduction->channels;
    /* A piece stays in cache while it is read channel by channel. */
    int64_t grain = larger(VALUES_PER_TASK / 32 / channels, 64), pieces = pieces_of(length, grain);
    struct exact_sums exact = {reduction, reduction->segments.splits[segment], grain,
                               o3l_scratch(call, pieces * channels, sizeof(__int128))};
    if (!exact.sums || o3l_parallel_for(call, length, grain, sum_exactly, &exact))
        return O3L_FAILED;
    int64_t item = o3l_item_bytes(reduction->dtype);
    for (int64_t i = channels; i < pieces * channels; i++)
        exact.sums[i % channels] += exact.sums[i];
    for (int64_t channel = 0; channel < channels; channel++) {
        __int128 result = exact.sums[channel] / (reduction->reducer == REDUCE_MEAN ? length : 1);
        if (store_exact_sum(call, result, reduction->dtype, reduction->wraps, segment,
                            (char *)reduction->results + (segment * channels + channel) * item))
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* Redoes the results of a short segment that are not finite, with terms too small to overflow. */
static void rescale_sums(const struct reduction *reduction, int64_t segment)
{
    const double scale = 0.5 / LONGEST_SEGMENT;
    int64_t start = reduction->segments.splits[segment], length = length_of(reduction, segment);
    for (int64_t channel = 0, channels = reduction->channels; channel < channels; channel++) {
        if (isfinite(real_in(reduction, reduction->results, segment * channels + channel)))
            continue;
        double sum = 0;
        for (int64_t place = start; place < start + length && !isnan(sum); place++) {
            int64_t member = member_at(reduction->segments.members, place);
            sum += scale * real_in(reduction, reduction->values, member * channels + channel);
        }
        double divisor = reduction->reducer == REDUCE_MEAN ? (double)length : 1;
        set_real_result(reduction, segment * channels + channel, sum / divisor / scale);
    }
}

static int reduce_all(o3l_call *call, const struct reduction *reduction);

/* Cuts a long segment into pieces that are segments themselves, and reduces those into scratch. */
static int reduce_pieces(o3l_call *call, struct reduction *pieces, int64_t segment)
{
    int64_t start = pieces->segments.splits[segment], length = length_of(pieces, segment);
    int64_t count = pieces->segments.count = pieces_of(length, PIECE_LENGTH);
    int64_t results = count * pieces->channels;
    if (!(pieces->segments.splits = o3l_scratch(call, count + 1, sizeof(int64_t))) ||
        !(pieces->results = o3l_scratch(call, results, o3l_item_bytes(pieces->dtype))) ||
        (pieces->winners && !(pieces->winners = o3l_scratch(call, results, sizeof(int64_t)))))
        return O3L_FAILED;
    for (int64_t i = 0; i <= count; i++)
        pieces->segments.splits[i] = start + smaller(i * PIECE_LENGTH, length);
    return reduce_all(call, pieces);
}

static int reduce_long_extreme(o3l_call *call, const struct reduction *reduction, int64_t segment)
{
    struct reduction pieces = *reduction, whole = *reduction;
    /* A piece in which nothing wins must not win among the pieces. */
    float loser = reduction->reducer == REDUCE_MAX ? -INFINITY : INFINITY;
    pieces.fill =
        reduction->dtype == O3L_F32 ? (union element){.f32 = loser} : (union element){.f64 = loser};
    if (reduce_pieces(call, &pieces, segment) != O3L_OK)
        return O3L_FAILED;
    int64_t channels = reduction->channels;
    whole.segments = (struct segments){1, (int64_t[]){0, pieces.segments.count}, NULL};
    whole.values = pieces.results;
    whole.results = (char *)whole.results + segment * channels * o3l_item_bytes(whole.dtype);
    whole.winners = whole.winners ? whole.winners + segment * channels : NULL;
    if (reduce_all(call, &whole) != O3L_OK)
        return O3L_FAILED;
    for (int64_t i = 0; whole.winners && i < channels; i++)
        if (whole.winners[i] != reduction->no_winner)
            whole.winners[i] = pieces.winners[whole.winners[i] * channels + i];
    return O3L_OK;
}

/* Adds up the sums of the pieces in doubles. `by_means` redoes the results that are not finite from
 * the means of the pieces, which cannot overflow. */
static int reduce_long_sum(o3l_call *call, const struct reduction *reduction, int64_t segment,
                           bool by_means)
{
    struct reduction pieces = *reduction;
    pieces.reducer = by_means ? REDUCE_MEAN : REDUCE_SUM;
    int64_t channels = reduction->channels;
    double length = (double)length_of(reduction, segment);
    double *sums = o3l_scratch_zeroed(call, 2 * channels, sizeof *sums);
    if (!sums || reduce_pieces(call, &pieces, segment))
        return O3L_FAILED;
    double *lost = sums + channels;
    for (int64_t piece = 0; piece < pieces.segments.count; piece++) {
        double weight = by_means ? (double)length_of(&pieces, piece) * 0x1p-64 : 1;
        for (int64_t i = 0; i < channels; i++)
            ADD_COMPENSATED(sums[i], lost[i],
                            weight * real_in(&pieces, pieces.results, piece * channels + i));
    }
    bool all_finite = true;
    for (int64_t i = 0, at = segment * channels; i < channels; i++, at++) {
        double sum = isfinite(sums[i]) ? sums[i] + lost[i] : sums[i];
        double result = reduction->reducer == REDUCE_MEAN ? sum / length : sum;
        if (!by_means || !isfinite(real_in(reduction, reduction->results, at)))
            set_real_result(reduction, at, by_means ? result * 0x1p64 : result);
        all_finite &= isfinite(sum) != 0;
    }
    return all_finite || by_means ? O3L_OK : reduce_long_sum(call, reduction, segment, true);
}

static int reduce_hard_segment(o3l_call *call, const struct reduction *reduction, int64_t segment)
{
    if (is_extreme(reduction->reducer))
        return reduce_long_extreme(call, reduction, segment);
    if (holds_integers(reduction))
        return reduce_integers(call, reduction, segment);
    if (length_of(reduction, segment) > LONGEST_SEGMENT)
        return reduce_long_sum(call, reduction, segment, false);
    rescale_sums(reduction, segment);
    return O3L_OK;
}

/* A row that just fills a narrower vector is faster in that than in a part of a wider one. */
static reduce_kernel *pick_kernel(const o3l_call *call, const struct reduction *reduction)
{
    static reduce_kernel *const narrow[] = {VARIANTS_OF(reduce_short_segments, f32)};
    static reduce_kernel *const wide[] = {VARIANTS_OF(reduce_short_segments, f64)};
    static width_query *const widths[] = {VARIANTS_OF(reduction_vector_bytes, f32)};
    bool is_float_mean = reduction->reducer == REDUCE_MEAN && !holds_integers(reduction);
    if (reduction->channels == 1 && !reduction->segments.members &&
        (is_float_mean || is_extreme(reduction->reducer)))
        return PICK_VARIANT(reduce_short_runs, call, reduction->dtype);
    int64_t item_bytes = o3l_item_bytes(reduction->dtype);
    bool widens = reduction->compensates && reduction->channels == WIDENED_CHANNELS;
    int64_t row_bytes = reduction->channels * (widens ? 8 : item_bytes);
    int variant = 0;
    while (variant < o3l_variant_level(call) && widths[variant]() != row_bytes)
        variant++;
    return (item_bytes == 8 ? wide : narrow)[variant];
}

static int reduce_range(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct reduction *reduction = context;
    reduce_kernel *kernel = pick_kernel(call, reduction);
    while ((begin = kernel(reduction, begin, end)) < end) {
        int64_t mark = o3l_mark(call);
        if (reduce_hard_segment(call, reduction, begin++) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

static int reduce_all(o3l_call *call, const struct reduction *reduction)
{
    return for_each_segment(call, &reduction->segments, members_per_task(reduction), reduce_range,
                            (void *)reduction);
}

int reduce_segments(o3l_call *call, const struct reduction *reduction)
{
    struct reduction whole = *reduction;
    whole.compensates = whole.reducer == REDUCE_MEAN && whole.dtype == O3L_F32;
    return whole.channels ? reduce_all(call, &whole) : O3L_OK;
}

static int spread_range(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct reduction *reduction = context;
    int64_t first = reduction->segments.splits[0];
    PICK_VARIANT(spread_to_members, call, reduction->dtype)(reduction, first + begin, first + end);
    return O3L_OK;
}

int spread_segments(o3l_call *call, const struct reduction *reduction)
{
    const int64_t *splits = reduction->segments.splits;
    int64_t members = reduction->channels ? splits[reduction->segments.count] - splits[0] : 0;
    return o3l_parallel_for(call, members, members_per_task(reduction), spread_range,
                            (void *)reduction);
}

int spread_to_all_rows(o3l_call *call, const struct reduction *reduction, int64_t rows)
{
    const struct segments *segments = &reduction->segments;
    int64_t bytes = rows * reduction->channels * o3l_item_bytes(reduction->dtype);
    if (segments->splits[segments->count] - segments->splits[0] < rows &&
        o3l_zero(call, reduction->values, bytes) != O3L_OK)
        return O3L_FAILED;
    return spread_segments(call, reduction);
}
