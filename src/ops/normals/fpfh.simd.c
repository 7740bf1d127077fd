/* Fast Point Feature Histograms (Rusu, Blodow and Beetz, 2009), in two searches: one counts each
 * point's own pairs into bins, and one adds up its neighbours' counts. The first leaves the
 * distance of the furthest neighbour in its row of the result, so the second has little to select.
 */
#include "capped_rows.h"
#include "normals.h"

enum { BLOCK = 128, POINTS_PER_RUN = 256, MIDDLE_BIN = FPFH_BINS / 2, MAX_NARROW_COUNT = 255 };

typedef uint8_t bin_counts __attribute__((vector_size(16)));

struct histograms {
    struct trees trees;
    const real *points;
    const void *normals;    /* of length 1 */
    real *shares;           /* A share is 100 over the number of pairs, or 0. */
    uint8_t *narrow_counts; /* FPFH_WIDTH for each point, here or, if they may not fit, below. */
    int32_t *wide_counts;
    real *features;
};

ALWAYS_INLINE vec dot_of(struct vec3 a, struct vec3 b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

/* Of a value in [-1, 1], or the middle one where there is none. */
ALWAYS_INLINE ivec bin_of(vec value, ivec has_value)
{
    vec place = clamp((value + 1) * (real)(FPFH_BINS / 2.0), splat(0), splat(FPFH_BINS - 1));
    return __builtin_convertvector(choose(has_value, place, splat(MIDDLE_BIN)), ivec);
}

/* The bin of atan2(y, x), by comparing the signed square of its cosine with those of the edges. */
ALWAYS_INLINE ivec bin_of_angle(vec y, vec x, ivec has_value)
{
    static const real edges[MIDDLE_BIN] = {(real)0.9206267664155906, (real)0.42884258086335747,
                                           (real)0.020253513192751316, (real)-0.17256963302735742,
                                           (real)-0.7077075065009432};
    vec signed_square = x * absolute(x), length = x * x + y * y;
    ivec steps = {0}, is_negative = (ivec)y >> (8 * REAL_BYTES - 1);
    UNROLLED_FOR (int edge = 0; edge < MIDDLE_BIN; edge++)
        steps -= signed_square < edges[edge] * length;
    return MIDDLE_BIN + (((steps ^ is_negative) - is_negative) & has_value);
}

/* With u the normal that lies more along the pair, m the other and v = e x u / |e x u|, the angles
 * need only v . m and w . m = (u x v) . m = ((u . u)(e . m) - (u . e)(u . m)) / |e x u|. */
ALWAYS_INLINE void bin_pairs(struct vec3 e, struct vec3 own, struct vec3 other, ivec bins[3])
{
    vec along_own = dot_of(own, e), along_other = dot_of(other, e), between = dot_of(own, other);
    ivec swaps = absolute(along_own) < absolute(along_other);
    struct vec3 u = {choose(swaps, other.x, own.x), choose(swaps, other.y, own.y),
                     choose(swaps, other.z, own.z)};
    struct vec3 m = {choose(swaps, own.x, other.x), choose(swaps, own.y, other.y),
                     choose(swaps, own.z, other.z)};
    struct vec3 v = {e.y * u.z - e.z * u.y, e.z * u.x - e.x * u.z, e.x * u.y - e.y * u.x};
    vec along_u = choose(swaps, -along_other, along_own), across = dot_of(v, m);
    vec along_m = choose(swaps, -along_own, along_other);
    vec v_length = square_root(dot_of(v, v)), e_length = square_root(dot_of(e, e));
    ivec has_value = (v_length > 0) & (e_length > 0);
    vec scale = 1 / v_length;
    bins[0] =
        bin_of_angle((dot_of(u, u) * along_m - along_u * between) * scale, between, has_value);
    bins[1] = bin_of(choose(swaps, -across, across) * scale, has_value);
    bins[2] = bin_of(along_u / e_length, has_value);
}

static void count_block(const struct histograms *histograms, int64_t query, const lane_int *indices,
                        int64_t count, int32_t counts[FPFH_WIDTH])
{
    _Alignas(32) static const uint8_t window[2 * sizeof(bin_counts)] = {[sizeof(bin_counts)] = 1};
    const real *points = histograms->points, *normals = histograms->normals;
    struct vec3 point = splat3(points + DIMS * query, 1), own = splat3(normals + DIMS * query, 1);
    _Alignas(64) real columns[2 * DIMS][BLOCK + MOST_LANES];
    _Alignas(64) lane_int bins[3][BLOCK];
    for (int column = 0; column < 2 * DIMS; column++)
        store(columns[column] + count, splat(0));
    for (int64_t i = 0; i < count; i++)
        UNROLLED_FOR (int axis = 0; axis < DIMS; axis++) {
            columns[axis][i] = points[DIMS * (int64_t)indices[i] + axis];
            columns[DIMS + axis][i] = normals[DIMS * (int64_t)indices[i] + axis];
        }
    for (int64_t i = 0; i < count; i += LANES) {
        struct vec3 e = {load(columns[0] + i) - point.x, load(columns[1] + i) - point.y,
                         load(columns[2] + i) - point.z};
        struct vec3 other = {load(columns[3] + i), load(columns[4] + i), load(columns[5] + i)};
        ivec found[3];
        bin_pairs(e, own, other, found);
        UNROLLED_FOR (int angle = 0; angle < 3; angle++)
            store(bins[angle] + i, (vec)found[angle]);
    }
    bin_counts sums[3] = {0};
    for (int64_t i = 0; i < count; i++)
        UNROLLED_FOR (int angle = 0; angle < 3; angle++) {
            bin_counts one;
            memcpy(&one, window + sizeof one - bins[angle][i], sizeof one);
            sums[angle] += one;
        }
    for (int angle = 0; angle < 3; angle++)
        for (int bin = 0; bin < FPFH_BINS; bin++)
            counts[angle * FPFH_BINS + bin] += sums[angle][bin];
}

/* A row holds the point itself or a duplicate, whose pair lands in the middle bins. It is dropped.
 */
static void count_pairs(void *context, struct capped_row row)
{
    const struct histograms *histograms = context;
    int32_t counts[FPFH_WIDTH] = {0};
    for (int64_t first = 0; first < row.count; first += BLOCK)
        count_block(histograms, row.query, row.indices + first, smaller(row.count - first, BLOCK),
                    counts);
    for (int angle = 0; angle < 3; angle++)
        counts[angle * FPFH_BINS + MIDDLE_BIN]--;
    if (histograms->wide_counts)
        memcpy(histograms->wide_counts + FPFH_WIDTH * row.query, counts, sizeof counts);
    else
        for (int bin = 0; bin < FPFH_WIDTH; bin++)
            histograms->narrow_counts[FPFH_WIDTH * row.query + bin] = (uint8_t)counts[bin];
    vec furthest = splat(0);
    for (int64_t i = 0; i < row.count; i += LANES)
        furthest = maximum(furthest, choose(first_lanes(smaller(row.count - i, LANES)),
                                            load(row.distances + i), furthest));
    histograms->features[FPFH_WIDTH * row.query] = highest(furthest);
    histograms->shares[row.query] = row.count > 1 ? 100 / (real)(row.count - 1) : 0;
}

/* Adds weights[i] times the counts of rows[i]. Bytes are taken out of words by shifts, which unlike
 * widening do not cross lanes. */
static void add_counts(const struct histograms *histograms, const lane_int *rows,
                       const real *weights, int64_t count, real sums[FPFH_WIDTH])
{
    enum { WORDS = 8 };
    typedef int32_t words __attribute__((vector_size(WORDS * sizeof(int32_t))));
    typedef real reals __attribute__((vector_size(WORDS * sizeof(real))));
    _Static_assert(4 * WORDS + 1 == FPFH_WIDTH, "one bin follows the words");
    if (histograms->wide_counts) {
        for (int64_t i = 0; i < count; i++)
            for (int bin = 0; bin < FPFH_WIDTH; bin++)
                sums[bin] +=
                    weights[i] * (real)histograms->wide_counts[FPFH_WIDTH * (int64_t)rows[i] + bin];
        return;
    }
    reals by_byte[4] = {0};
    real last = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint8_t *counts = histograms->narrow_counts + FPFH_WIDTH * (int64_t)rows[i];
        words packed;
        memcpy(&packed, counts, sizeof packed);
        UNROLLED_FOR (int byte = 0; byte < 4; byte++)
            by_byte[byte] += weights[i] * __builtin_convertvector(packed >> 8 * byte & 255, reals);
        last += weights[i] * (real)counts[FPFH_WIDTH - 1];
    }
    for (int bin = 0; bin < FPFH_WIDTH - 1; bin++)
        sums[bin] += by_byte[bin % 4][bin / 4];
    sums[FPFH_WIDTH - 1] += last;
}

static void mix_neighbors(void *context, struct capped_row row)
{
    const struct histograms *histograms = context;
    /* Weights are relative to the nearest neighbour's, so that they cannot overflow. */
    vec nearest = splat(INFINITY);
    for (int64_t i = 0; i < row.count; i += LANES) {
        vec distances = load(row.distances + i);
        ivec counts = first_lanes(smaller(row.count - i, LANES)) & (distances > 0);
        nearest = minimum(nearest, choose(counts, distances, nearest));
    }
    real least = lowest(nearest), sums[FPFH_WIDTH] = {0}, weights[BLOCK], total = 0;
    for (int64_t first = 0; first < row.count; first += BLOCK) {
        int64_t count = smaller(row.count - first, BLOCK);
        for (int64_t i = 0; i < count; i += LANES) {
            vec distances = load(row.distances + first + i);
            store(weights + i,
                  choose((distances > 0) & (distances < INFINITY), least / distances, splat(0)));
        }
        for (int64_t i = 0; i < count; i++)
            weights[i] *= histograms->shares[row.indices[first + i]];
        add_counts(histograms, row.indices + first, weights, count, sums);
    }
    for (int bin = 0; bin < FPFH_BINS; bin++) /* Every block has this total. */
        total += sums[bin];
    real scale = total > 0 ? 100 / total : 0,
         *features = histograms->features + FPFH_WIDTH * row.query;
    for (int bin = 0; bin < FPFH_WIDTH; bin++)
        features[bin] = sums[bin] * scale;
    add_counts(histograms, &(lane_int){(lane_int)row.query}, histograms->shares + row.query, 1,
               features);
}

static int count_run(o3l_call *call, void *context, struct run run)
{
    struct histograms *histograms = context;
    return VARIANT(visit_capped_rows)(call, &histograms->trees, run,
                                      &(struct capped_visitor){NULL, 0, count_pairs, histograms});
}

static int mix_run(o3l_call *call, void *context, struct run run)
{
    struct histograms *histograms = context;
    struct capped_visitor visitor = {histograms->features, FPFH_WIDTH, mix_neighbors, histograms};
    return VARIANT(visit_capped_rows)(call, &histograms->trees, run, &visitor);
}

static void leave_out(void *context, int64_t query)
{
    const struct histograms *histograms = context;
    for (int bin = 0; bin < FPFH_WIDTH; bin++)
        histograms->features[FPFH_WIDTH * query + bin] = NAN;
}

int VARIANT(find_histograms)(o3l_call *call, const struct search *search, const void *normals,
                             void *results)
{
    int64_t count = search->layout.points.count;
    bool is_narrow = search->request.k - 1 <= MAX_NARROW_COUNT;
    void *counts = o3l_scratch(call, count * FPFH_WIDTH, is_narrow ? 1 : sizeof(int32_t));
    struct histograms histograms = {.points = search->layout.points.values,
                                    .shares = o3l_scratch(call, count, sizeof(real)),
                                    .narrow_counts = is_narrow ? counts : NULL,
                                    .wide_counts = is_narrow ? NULL : counts,
                                    .features = results};
    struct trees *trees = &histograms.trees;
    return !counts || !histograms.shares ||
           PICK_VARIANT(trees_with_normals, call,
                        search->layout.dtype)(call, trees, search, normals, &histograms.normals) ||
           VARIANT(for_each_run)(call, trees, POINTS_PER_RUN, count_run, &histograms) ||
           VARIANT(for_each_run)(call, trees, POINTS_PER_RUN, mix_run, &histograms) ||
           VARIANT(for_each_unsearched)(call, trees, leave_out, &histograms);
}
