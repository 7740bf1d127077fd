/* Hypotheses come from a sample of the rows and are scored on it. Only the best few are counted on
 * all rows, and the winner is refitted while that gains inliers. */
#include "consensus.h"

#include <float.h>

#include "core/arrays.h"
#include "core/integers.h"
#include "core/random.h"
#include "models.h"
#include "scoring.h"

#if REAL_BYTES == 8

enum { SAMPLE_SIZE = 1 << 12, SHORTLIST = 8, MAX_REFITS = 3 };
enum { CLIMB_ROUNDS = 8, MIN_CLIMB_INLIERS = 1000 };
/* Three inliers are noisy, so the best of many triples of them holds more than the first. */
enum { MIN_TRIES = 192 };
enum { TRIES_PER_TASK = 32, LONGEST_ROUND = 1 << 13 };

struct hypothesis {
    struct model model;
    int64_t score; /* -1 if there is no model */
};

struct ransac {
    struct scoring all;
    int64_t sample_size, first_iteration;
    struct block *sample;
    int32_t *round_scores;
    struct hypothesis shortlist[SHORTLIST];
    int listed;
    const struct model *guide; /* If not NULL, proposals are small changes of this plane. */
    int64_t (*task_counts)[SHORTLIST];
};

/* Puts a row in the sample's next place, and returns whether it is finite. */
static bool stage_row(struct ransac *ransac, int64_t row)
{
    const struct consensus *consensus = ransac->all.consensus;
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
    uint64_t key = mix_bits(~ransac->all.consensus->seed);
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
    int64_t blocks = pieces_of(smaller(ransac->all.count, SAMPLE_SIZE), BLOCK);
    if (!(ransac->sample = o3l_scratch(call, blocks, sizeof *ransac->sample)))
        return O3L_FAILED;
    draw_sample(ransac, NULL, ransac->all.count);
    if (ransac->all.count > SAMPLE_SIZE && ransac->sample_size < SAMPLE_SIZE / 4) {
        int32_t *finite_rows = o3l_scratch(call, ransac->all.count, sizeof *finite_rows);
        int64_t finite_count = 0;
        for (int64_t row = 0; row < ransac->all.count; row++) {
            if (!finite_rows || o3l_poll_step(call, row) != O3L_OK)
                return O3L_FAILED;
            finite_rows[finite_count] = (int32_t)row;
            finite_count += stage_row(ransac, row);
        }
        draw_sample(ransac, finite_rows, finite_count);
    }
    for (int64_t block = 0; block < blocks; block++)
        VARIANT(end_block)(&ransac->sample[block],
                           clamped(ransac->sample_size - block * BLOCK, 0, BLOCK));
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
    uint64_t key = mix_bits(mix_bits(ransac->all.consensus->seed) + (uint64_t)iteration);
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
            jitter *= ransac->all.limit / (double)(2 << iteration % 3);
            from[i] =
                plus(from[i], scaled(plane->rotation.rows[0], jitter - moved(plane, from[i]).x));
        }
    }
    return VARIANT(model_of_triple)(ransac->all.consensus, from, to, model);
}

static int score_hypotheses(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct ransac *ransac = context;
    for (int64_t i = begin; i < end; i++) {
        struct model model;
        int64_t score = propose(ransac, ransac->first_iteration + i, &model) ? 0 : -1;
        for (int64_t block = 0; score >= 0 && block * BLOCK < ransac->sample_size; block++)
            score += VARIANT(count_inliers)(&ransac->all, &ransac->sample[block], &model.motion);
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
    int64_t iterations = ransac->sample_size < 3 ? 0 : ransac->all.consensus->iterations;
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
        VARIANT(load_block)(ransac->all.consensus, first, end, &block);
        for (int i = 0; i < ransac->listed; i++)
            counts[i] +=
                VARIANT(count_inliers)(&ransac->all, &block, &ransac->shortlist[i].model.motion);
    }
    memcpy(ransac->task_counts[begin / ROWS_PER_TASK], counts, sizeof counts);
    return O3L_OK;
}

static int choose_winner(o3l_call *call, struct ransac *ransac, struct hypothesis *winner)
{
    int64_t tasks = pieces_of(ransac->all.count, ROWS_PER_TASK);
    if (!(ransac->task_counts = o3l_scratch(call, tasks, sizeof *ransac->task_counts)) ||
        o3l_parallel_for(call, ransac->all.count, ROWS_PER_TASK, count_shortlist, ransac))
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

/* Least squares on all finite rows. The second pass sums around the centre that the first found. */
static int fit_all_rows(o3l_call *call, struct ransac ransac)
{
    struct consensus *consensus = ransac.all.consensus;
    ransac.all.limit = DBL_MAX;
    consensus->model = (struct model){NO_MOTION, .from = sampled_point(&ransac, 0, 0),
                                      .to = sampled_point(&ransac, 0, 3)};
    for (int pass = 0; pass < 2; pass++) {
        struct moments moments;
        if (VARIANT(sum_inliers)(call, &ransac.all, &moments) != O3L_OK)
            return O3L_FAILED;
        consensus->has_model = VARIANT(refit_model)(consensus, &moments, &consensus->model);
    }
    return VARIANT(turn_about_long_axis)(call, consensus, &consensus->model);
}

/* A refit is the more accurate, so it is kept unless it loses many inliers. Only a gain calls for
 * another. */
static int refine(o3l_call *call, struct ransac *ransac, struct moments *moments)
{
    struct consensus *consensus = ransac->all.consensus;
    if (VARIANT(sum_inliers)(call, &ransac->all, moments) != O3L_OK)
        return O3L_FAILED;
    for (int refit = 0; refit < MAX_REFITS; refit++) {
        const struct model before = consensus->model;
        double had = moments->count;
        if (!VARIANT(refit_model)(consensus, moments, &consensus->model))
            break;
        if (VARIANT(turn_about_long_axis)(call, consensus, &consensus->model) ||
            VARIANT(sum_inliers)(call, &ransac->all, moments))
            return O3L_FAILED;
        if (moments->count < 0.9 * had - sqrt(had)) {
            consensus->model = before;
            return VARIANT(sum_inliers)(call, &ransac->all, moments);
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
    struct consensus *consensus = ransac->all.consensus;
    struct xyz normal = consensus->model.motion.rotation.rows[0];
    double squares = dot(normal, times(&moments->products, normal));
    if (!(16 * squares > moments->count * ransac->all.limit * ransac->all.limit) ||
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
    return VARIANT(sum_inliers)(call, &ransac->all, moments);
}

int VARIANT(find_consensus)(o3l_call *call, struct consensus *consensus)
{
    double threshold = consensus->threshold;
    struct ransac ransac = {
        .all = {.consensus = consensus,
                .count = consensus->from->shape[0],
                .limit = fmin(consensus->to ? threshold * threshold : threshold, DBL_MAX)}};
    ransac.all.task_moments = o3l_scratch(call, pieces_of(ransac.all.count, ROWS_PER_TASK),
                                          sizeof *ransac.all.task_moments);
    if (!ransac.all.task_moments || make_sample(call, &ransac) ||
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
        return o3l_zero(call, consensus->inliers, ransac.all.count);
    struct moments moments;
    return threshold < INFINITY &&
           (refine(call, &ransac, &moments) ||
            (!consensus->to && ransac.listed && climb_if_thick(call, &ransac, &moments)));
}

#endif
