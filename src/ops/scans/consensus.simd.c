/* Hypotheses come from a sample of the rows and are scored on it. Only the best few are counted on
 * all rows, and the winner is refitted while that gains inliers. */
#include "consensus.h"

#include <float.h>

#include "core/arrays.h"
#include "core/integers.h"
#include "core/random.h"
#include "models.h"
#include "sums.h"

#if REAL_BYTES == 8

enum { BLOCK = 256, SAMPLE_SIZE = 1 << 12, ROWS_PER_TASK = 1 << 14, SHORTLIST = 8, MAX_REFITS = 3 };
enum { CLIMB_ROUNDS = 8, MIN_CLIMB_INLIERS = 1000 };
/* Three inliers are noisy, so the best of many triples of them holds more than the first. */
enum { MIN_TRIES = 192 };
enum { TRIES_PER_TASK = 32, LONGEST_ROUND = 1 << 13 };

/* Rows as columns: x, y and z of `from`, and then of `to`. NaN fills the last vectors. */
struct block {
    _Alignas(64) double columns[6][BLOCK];
    int64_t count;
};

struct hypothesis {
    struct model model;
    int64_t score; /* -1 if there is no model */
};

struct ransac {
    struct consensus *consensus;
    int64_t count, sample_size, first_iteration;
    double limit; /* of a plane's residual, or of the square of a motion's */
    struct block *sample;
    int32_t *round_scores;
    struct hypothesis shortlist[SHORTLIST];
    int listed;
    const struct model *guide; /* If not NULL, proposals are small changes of this plane. */
    int64_t (*task_counts)[SHORTLIST];
    struct moments *task_moments;
};

static void load_columns(const o3l_array *points, int64_t first, int64_t count,
                         double (*restrict columns)[BLOCK])
{
    const float *restrict narrow = (const float *)points->data + 3 * first;
    const double *restrict wide = points->data;
    if (points->dtype == O3L_F32)
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int axis = 0; axis < 3; axis++)
                columns[axis][i] = narrow[3 * i + axis];
    else
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int axis = 0; axis < 3; axis++)
                columns[axis][i] = wide[3 * (first + i) + axis];
}

static void end_block(struct block *block, int64_t count)
{
    block->count = count;
    for (int64_t i = count; i % PARTIAL_SUMS; i++)
        for (int column = 0; column < 6; column++)
            block->columns[column][i] = NAN;
}

static void load_block(const struct consensus *consensus, int64_t first, int64_t end,
                       struct block *block)
{
    int64_t count = smaller(end - first, BLOCK);
    load_columns(consensus->from, first, count, block->columns);
    if (consensus->to)
        load_columns(consensus->to, first, count, block->columns + 3);
    end_block(block, count);
}

ALWAYS_INLINE ivec are_inliers(const struct block *block, int64_t i, const struct motion *motion,
                               double limit, bool is_plane)
{
    vec x = load(block->columns[0] + i), y = load(block->columns[1] + i);
    vec z = load(block->columns[2] + i), squares = splat(0);
    const double shift[] = {motion->shift.x, motion->shift.y, motion->shift.z};
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        struct xyz row = motion->rotation.rows[axis];
        vec residual = x * row.x + y * row.y + z * row.z + shift[axis];
        if (is_plane)
            return absolute(residual) <= limit;
        residual -= load(block->columns[3 + axis] + i);
        squares += residual * residual;
    }
    return squares <= limit;
}

static int64_t count_inliers(const struct ransac *ransac, const struct block *block,
                             const struct motion *motion)
{
    ivec counts = {0};
    if (ransac->consensus->to)
        for (int64_t i = 0; i < block->count; i += LANES)
            counts -= are_inliers(block, i, motion, ransac->limit, false);
    else
        for (int64_t i = 0; i < block->count; i += LANES)
            counts -= are_inliers(block, i, motion, ransac->limit, true);
    int64_t count = 0;
    for (int lane = 0; lane < LANES; lane++)
        count += counts[lane];
    return count;
}

/* Puts a row in the sample's next place, and returns whether it is finite. */
static bool stage_row(struct ransac *ransac, int64_t row)
{
    const struct consensus *consensus = ransac->consensus;
    struct block *block = &ransac->sample[ransac->sample_size / BLOCK];
    bool is_finite = true;
    for (int column = 0; column < 6; column++) {
        const o3l_array *side = column >= 3 && consensus->to ? consensus->to : consensus->from;
        double value = real_at(side, 3 * row + column % 3);
        block->columns[column][ransac->sample_size % BLOCK] = value;
        is_finite &= isfinite(value) != 0;
    }
    return is_finite;
}

/* One random row from each of as many equal stretches of `rows`, or of all if that is NULL. */
static void draw_sample(struct ransac *ransac, const int32_t *rows, int64_t count)
{
    int64_t size = smaller(count, SAMPLE_SIZE);
    uint64_t key = mix_bits(~ransac->consensus->seed);
    ransac->sample_size = 0;
    for (int64_t part = 0, begin = 0; part < size; part++) {
        int64_t end = count > SAMPLE_SIZE ? count * (part + 1) / SAMPLE_SIZE : part + 1;
        uint64_t offset = (mix_bits(key + (uint64_t)part) >> 32) * (uint64_t)(end - begin) >> 32;
        int64_t place = begin + (int64_t)offset;
        ransac->sample_size += stage_row(ransac, rows ? rows[place] : place);
        begin = end;
    }
}

static int make_sample(o3l_call *call, struct ransac *ransac)
{
    int64_t blocks = pieces_of(smaller(ransac->count, SAMPLE_SIZE), BLOCK);
    if (!(ransac->sample = o3l_scratch(call, blocks, sizeof *ransac->sample)))
        return O3L_FAILED;
    draw_sample(ransac, NULL, ransac->count);
    if (ransac->count > SAMPLE_SIZE && ransac->sample_size < SAMPLE_SIZE / 4) {
        int32_t *finite_rows = o3l_scratch(call, ransac->count, sizeof *finite_rows);
        int64_t finite_count = 0;
        for (int64_t row = 0; row < ransac->count; row++) {
            if (!finite_rows || o3l_poll_step(call, row) != O3L_OK)
                return O3L_FAILED;
            finite_rows[finite_count] = (int32_t)row;
            finite_count += stage_row(ransac, row);
        }
        draw_sample(ransac, finite_rows, finite_count);
    }
    for (int64_t block = 0; block < blocks; block++)
        end_block(&ransac->sample[block], clamped(ransac->sample_size - block * BLOCK, 0, BLOCK));
    return O3L_OK;
}

static struct xyz sampled_point(const struct ransac *ransac, uint64_t place, int first_column)
{
    double (*columns)[BLOCK] = ransac->sample[place / BLOCK].columns + first_column;
    place %= BLOCK;
    return (struct xyz){columns[0][place], columns[1][place], columns[2][place]};
}

/* From three distinct rows, which depend only on the seed and the iteration. */
static bool propose(const struct ransac *ransac, int64_t iteration, struct model *model)
{
    enum { BITS = 21 };
    uint64_t key = mix_bits(mix_bits(ransac->consensus->seed) + (uint64_t)iteration);
    uint64_t bits = key, picks[3];
    for (int i = 0; i < 3; i++, bits >>= BITS)
        picks[i] = (bits & ((1 << BITS) - 1)) * (uint64_t)(ransac->sample_size - i) >> BITS;
    picks[2] += picks[2] >= picks[1];
    picks[1] += picks[1] >= picks[0];
    picks[2] += picks[2] >= picks[0];
    struct xyz from[3], to[3];
    for (int i = 0; i < 3; i++) {
        from[i] = sampled_point(ransac, picks[i], 0);
        to[i] = sampled_point(ransac, picks[i], 3);
        if (ransac->guide) {
            const struct motion *plane = &ransac->guide->motion;
            double jitter = (double)(mix_bits(key + (uint64_t)i) >> 11) * 0x1p-52 - 1;
            jitter *= ransac->limit / (double)(2 << iteration % 3);
            from[i] =
                plus(from[i], scaled(plane->rotation.rows[0], jitter - moved(plane, from[i]).x));
        }
    }
    return VARIANT(model_of_triple)(ransac->consensus, from, to, model);
}

static int score_hypotheses(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct ransac *ransac = context;
    for (int64_t i = begin; i < end; i++) {
        struct model model;
        int64_t score = propose(ransac, ransac->first_iteration + i, &model) ? 0 : -1;
        for (int64_t block = 0; score >= 0 && block * BLOCK < ransac->sample_size; block++)
            score += count_inliers(ransac, &ransac->sample[block], &model.motion);
        ransac->round_scores[i] = (int32_t)score;
    }
    return O3L_OK;
}

static void add_to_shortlist(struct ransac *ransac, int64_t iteration, int64_t score)
{
    struct hypothesis *list = ransac->shortlist;
    if (score < 0 || (ransac->listed == SHORTLIST && score <= list[SHORTLIST - 1].score))
        return;
    ransac->listed += ransac->listed < SHORTLIST;
    int place = ransac->listed - 1;
    for (; place && list[place - 1].score < score; place--)
        list[place] = list[place - 1];
    list[place].score = score;
    propose(ransac, iteration, &list[place].model);
}

/* Whether a model as good as the best is less likely than 1e-8 to have been missed. Any model has
 * at least its own three rows. */
static bool has_tried_enough(const struct ransac *ransac, int64_t tried)
{
    const double log_of_1e8 = 18.4207;
    double best = ransac->listed ? (double)ransac->shortlist[0].score : 0, chance = 1;
    for (int i = 0; i < 3; i++)
        chance *= (fmax(best, 3) - i) / (double)(ransac->sample_size - i);
    return tried >= MIN_TRIES && chance * (double)tried >= log_of_1e8;
}

static int try_round(o3l_call *call, struct ransac *ransac, int64_t first, int64_t count)
{
    ransac->first_iteration = first;
    if (o3l_parallel_for(call, count, larger(count / 32, TRIES_PER_TASK), score_hypotheses, ransac))
        return O3L_FAILED;
    for (int64_t i = 0; i < count; i++)
        add_to_shortlist(ransac, first + i, ransac->round_scores[i]);
    return O3L_OK;
}

static int try_hypotheses(o3l_call *call, struct ransac *ransac)
{
    int64_t iterations = ransac->sample_size < 3 ? 0 : ransac->consensus->iterations;
    if (!(ransac->round_scores = o3l_scratch(call, LONGEST_ROUND, sizeof(int32_t))))
        return O3L_FAILED;
    for (int64_t tried = 0, round; tried < iterations && !has_tried_enough(ransac, tried);
         tried += round) {
        round = smaller(tried ? smaller(tried / 4, LONGEST_ROUND) : MIN_TRIES, iterations - tried);
        if (try_round(call, ransac, tried, round) || o3l_progress(call, tried + round, iterations))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int count_shortlist(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct ransac *ransac = context;
    int64_t counts[SHORTLIST] = {0};
    struct block block;
    for (int64_t first = begin; first < end; first += BLOCK) {
        load_block(ransac->consensus, first, end, &block);
        for (int i = 0; i < ransac->listed; i++)
            counts[i] += count_inliers(ransac, &block, &ransac->shortlist[i].model.motion);
    }
    memcpy(ransac->task_counts[begin / ROWS_PER_TASK], counts, sizeof counts);
    return O3L_OK;
}

static int choose_winner(o3l_call *call, struct ransac *ransac, struct hypothesis *winner)
{
    int64_t tasks = pieces_of(ransac->count, ROWS_PER_TASK);
    if (!(ransac->task_counts = o3l_scratch(call, tasks, sizeof *ransac->task_counts)) ||
        o3l_parallel_for(call, ransac->count, ROWS_PER_TASK, count_shortlist, ransac))
        return O3L_FAILED;
    for (int i = 0; i < ransac->listed; i++) {
        int64_t count = 0;
        for (int64_t task = 0; task < tasks; task++)
            count += ransac->task_counts[task][i];
        if (!i || count > winner->score)
            *winner = (struct hypothesis){ransac->shortlist[i].model, count};
    }
    return O3L_OK;
}

enum {
    SUM_OF_ONES,
    SUM_FROM,
    SUM_TO = SUM_FROM + 3,
    SUM_PRODUCTS = SUM_TO + 3,
    SUMS = SUM_PRODUCTS + 9
};

ALWAYS_INLINE void add_inliers(const struct ransac *ransac, const struct block *block,
                               bool *inliers, partial_sums *sums, bool is_plane)
{
    const struct model model = ransac->consensus->model;
    const double places[] = {model.from.x, model.from.y, model.from.z,
                             model.to.x,   model.to.y,   model.to.z};
    double limit = ransac->limit;
    lane_int flags[BLOCK];
    for (int part = 0; part < PARTIAL_SUMS; part += LANES) {
        vec added[SUMS] = {0}, sides[6];
        for (int64_t i = part; i < block->count; i += PARTIAL_SUMS) {
            ivec is_in = are_inliers(block, i, &model.motion, limit, is_plane);
            store(flags + i, (vec)is_in);
            added[SUM_OF_ONES] += (vec)(is_in & (ivec)splat(1));
            UNROLLED_FOR (int j = 0; j < 6; j++) {
                int column = is_plane ? j % 3 : j;
                sides[j] = (vec)(is_in & (ivec)(load(block->columns[column] + i) - places[column]));
                added[SUM_FROM + j] += sides[j];
            }
            UNROLLED_FOR (int j = 0; j < 9; j++)
                added[SUM_PRODUCTS + j] += sides[3 + j / 3] * sides[j % 3];
        }
        UNROLLED_FOR (int j = 0; j < SUMS; j++)
            add_to_part(sums[j], part, added[j]);
    }
    for (int64_t i = 0, count = block->count; i < count; i++)
        inliers[i] = flags[i] & 1;
}

static struct xyz three_totals(partial_sums *sums)
{
    return (struct xyz){total_of(sums[0]), total_of(sums[1]), total_of(sums[2])};
}

static int mark_inliers(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct ransac *ransac = context;
    const struct consensus *consensus = ransac->consensus;
    partial_sums sums[SUMS] = {0};
    struct block block;
    for (int64_t first = begin; first < end; first += BLOCK) {
        load_block(consensus, first, end, &block);
        if (consensus->to)
            add_inliers(ransac, &block, consensus->inliers + first, sums, false);
        else
            add_inliers(ransac, &block, consensus->inliers + first, sums, true);
    }
    struct moments *moments = &ransac->task_moments[begin / ROWS_PER_TASK];
    moments->count = total_of(sums[SUM_OF_ONES]);
    moments->from = three_totals(sums + SUM_FROM);
    moments->to = three_totals(sums + SUM_TO);
    for (int64_t row = 0; row < 3; row++)
        moments->products.rows[row] = three_totals(sums + SUM_PRODUCTS + 3 * row);
    return O3L_OK;
}

/* Marks the inliers of the current model, and sums them. */
static int evaluate(o3l_call *call, struct ransac *ransac, struct moments *all)
{
    if (o3l_parallel_for(call, ransac->count, ROWS_PER_TASK, mark_inliers, ransac) != O3L_OK)
        return O3L_FAILED;
    *all = (struct moments){0};
    for (int64_t task = 0; task * ROWS_PER_TASK < ransac->count; task++) {
        const struct moments *part = &ransac->task_moments[task];
        all->count += part->count;
        all->from = plus(all->from, part->from);
        all->to = plus(all->to, part->to);
        for (int row = 0; row < 3; row++)
            all->products.rows[row] = plus(all->products.rows[row], part->products.rows[row]);
    }
    return O3L_OK;
}

/* Least squares on all finite rows. The second pass sums around the centre that the first found. */
static int fit_all_rows(o3l_call *call, struct ransac ransac)
{
    struct consensus *consensus = ransac.consensus;
    ransac.limit = DBL_MAX;
    consensus->model =
        (struct model){NO_MOTION, sampled_point(&ransac, 0, 0), sampled_point(&ransac, 0, 3)};
    for (int pass = 0; pass < 2; pass++) {
        struct moments moments;
        if (evaluate(call, &ransac, &moments) != O3L_OK)
            return O3L_FAILED;
        consensus->has_model = VARIANT(refit_model)(consensus, &moments, &consensus->model);
    }
    return O3L_OK;
}

/* A refit is the more accurate, so it is kept unless it loses many inliers. Only a gain calls for
 * another. */
static int refine(o3l_call *call, struct ransac *ransac, struct moments *moments)
{
    struct consensus *consensus = ransac->consensus;
    if (evaluate(call, ransac, moments) != O3L_OK)
        return O3L_FAILED;
    for (int refit = 0; refit < MAX_REFITS; refit++) {
        const struct model before = consensus->model;
        double had = moments->count;
        if (!VARIANT(refit_model)(consensus, moments, &consensus->model))
            break;
        if (evaluate(call, ransac, moments) != O3L_OK)
            return O3L_FAILED;
        if (moments->count < 0.9 * had - sqrt(had)) {
            consensus->model = before;
            return evaluate(call, ransac, moments);
        }
        if (moments->count <= had)
            break;
    }
    return O3L_OK;
}

/* Inliers that fill the band are no thin plane with noise, but something like a road with kerbs.
 * There least squares drifts away from the largest consensus, so a hill climb looks for that. It
 * replaces the fit only by a gain that chance does not explain. */
static int climb_if_thick(o3l_call *call, struct ransac *ransac, struct moments *moments)
{
    struct consensus *consensus = ransac->consensus;
    struct xyz normal = consensus->model.motion.rotation.rows[0];
    double squares = dot(normal, times(&moments->products, normal));
    if (!(16 * squares > moments->count * ransac->limit * ransac->limit) ||
        moments->count < MIN_CLIMB_INLIERS)
        return O3L_OK;
    struct hypothesis best = {0};
    ransac->guide = &best.model;
    int status = O3L_OK;
    for (int64_t round = 0; round < CLIMB_ROUNDS && status == O3L_OK; round++) {
        best = ransac->shortlist[0];
        status = try_round(call, ransac, round * TRIES_PER_TASK, TRIES_PER_TASK);
    }
    ransac->guide = NULL;
    if (status || choose_winner(call, ransac, &best))
        return O3L_FAILED;
    if ((double)best.score <= moments->count + 1.5 * sqrt(moments->count))
        return O3L_OK;
    consensus->model = best.model;
    return evaluate(call, ransac, moments);
}

int VARIANT(find_consensus)(o3l_call *call, struct consensus *consensus)
{
    double threshold = consensus->threshold;
    struct ransac ransac = {.consensus = consensus,
                            .count = consensus->from->shape[0],
                            .limit =
                                fmin(consensus->to ? threshold * threshold : threshold, DBL_MAX)};
    ransac.task_moments =
        o3l_scratch(call, pieces_of(ransac.count, ROWS_PER_TASK), sizeof *ransac.task_moments);
    if (!ransac.task_moments || make_sample(call, &ransac) ||
        (threshold < INFINITY && try_hypotheses(call, &ransac)))
        return O3L_FAILED;
    struct hypothesis winner = {0};
    if (ransac.listed && choose_winner(call, &ransac, &winner))
        return O3L_FAILED;
    consensus->model = winner.model;
    consensus->has_model = ransac.listed > 0;
    if (!ransac.listed && ransac.sample_size && fit_all_rows(call, ransac))
        return O3L_FAILED;
    if (!consensus->has_model)
        return o3l_zero(call, consensus->inliers, ransac.count);
    struct moments moments;
    return threshold < INFINITY &&
           (refine(call, &ransac, &moments) ||
            (!consensus->to && ransac.listed && climb_if_thick(call, &ransac, &moments)));
}

#endif
