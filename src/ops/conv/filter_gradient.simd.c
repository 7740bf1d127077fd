/* The gradient of each matrix is the sum, over its terms, of the outer product of the term's values
 * and its row's gradient.
 *
 * The pairs are cut into shares by size. Each share is summed from zero into a partial gradient,
 * and those are added in order. Only how many are held at once depends on the number of workers. */
#include "core/matrix/matrix_block.h"
#include "prefetch.h"
#include "tile.h"

enum {
    TERMS_A_RUN = 64,
    TASKS_A_SHARE = 4,     /* so that a share outweighs clearing and adding its partial gradient */
    USUAL_SHARE = 1 << 14, /* These three keep both chains of roundings short. */
    PAIRS_A_MATRIX = 256,
    MOST_SHARES = 256,
    BYTES_A_WORKER = 2 << 20,
    VALUES_A_TASK = 1 << 15,
};

/* A partial gradient is [matrix][height][vectors]. */
struct job {
    struct tiling tiling;
    const real *row_gradients;
    bool transposed; /* The lanes run along the input channels, as those fill them better. */
    int64_t height, breadth, vectors;
    int64_t pairs_a_share;
    int64_t first_share, share_count; /* of this round */
    vec *partials;
    real *result;
};

struct run {
    const real *const *left, *const *right;
    const struct term *terms;
    int64_t count, height, depth;
    int64_t first_lane, last_lanes; /* the part of each right row that this panel takes */
    vec *sums;
    int64_t stride;
};

ALWAYS_INLINE void add_block(int height, int width, const struct run *run, const vec *panel,
                             int64_t column)
{
    vec products[TALLEST][WIDEST];
    multiply_block(BY_COLUMNS, height, width, run->left, column, run->count, panel, products);
    UNROLLED_FOR (int r = 0; r < height; r++)
        UNROLLED_FOR (int v = 0; v < width; v++)
            run->sums[(column + r) * run->stride + v] += products[r][v];
}

ALWAYS_INLINE void add_run(int width, struct run run)
{
    vec panel[TERMS_A_RUN * WIDEST];
    for (int64_t i = 0; i < run.count; i++) {
        const real *right = run.right[i] + run.first_lane;
        vec scale = splat(run.terms[i].scale);
        UNROLLED_FOR (int64_t v = 0; v < width; v++)
            panel[i * width + v] = scale * (v < width - 1 || run.last_lanes == LANES
                                                ? load(right + v * LANES)
                                                : load_first(right + v * LANES, run.last_lanes));
    }
    const int height = full_height(width);
    int64_t column = 0, ahead = run.first_lane ? run.count : 0;
    int64_t ahead_a_block = pieces_of(run.count * height, larger(run.height - height + 1, 1));
    for (; column + height <= run.height; column += height) {
        for (int64_t stop = smaller(ahead + ahead_a_block, run.count); ahead < stop; ahead++)
            prefetch_values(run.terms[run.count + ahead].values, run.depth);
        add_block(height, width, &run, panel, column);
    }
    for (; column + 2 <= run.height; column += 2)
        add_block(2, width, &run, panel, column);
    if (column < run.height)
        add_block(1, width, &run, panel, column);
}

static void multiply_terms(const struct job *job, const struct tile *tile, const struct term *terms,
                           int64_t count, vec *sums)
{
    const real *values[TERMS_A_RUN], *gradients[TERMS_A_RUN];
    int64_t outs = job->tiling.convolution->out_channels;
    for (int64_t i = 0; i < count; i++) {
        values[i] = terms[i].values;
        gradients[i] = job->row_gradients + tile->slots[terms[i].slot].row * outs;
    }
    for (int64_t v = 0; v < job->vectors; v += WIDEST) {
        int64_t width = smaller(job->vectors - v, WIDEST);
        struct run run = {.left = job->transposed ? gradients : values,
                          .right = job->transposed ? values : gradients,
                          .terms = terms,
                          .count = count,
                          .height = job->height,
                          .depth = job->tiling.depth,
                          .first_lane = v * LANES,
                          .last_lanes = smaller(job->breadth - (v + width - 1) * LANES, LANES),
                          .sums = sums + v,
                          .stride = job->vectors};
        WITH_CONSTANT_WIDTH(width, add_run, run);
    }
}

static int64_t partial_size(const struct job *job)
{
    return job->tiling.matrix_count * job->height * job->vectors;
}

static int multiply_tile(o3l_call *call, const struct job *job, struct tile *tile, vec *partial)
{
    int64_t matrix_size = job->height * job->vectors;
    for (int32_t number = 0; number < tile->group_count; number++) {
        struct group group = tile->groups[number];
        int64_t total = group.end - group.begin;
        int64_t even_run = pieces_of(total, pieces_of(total, TERMS_A_RUN));
        for (int64_t i = group.begin; i < group.end; i += even_run) {
            int64_t count = smaller(group.end - i, even_run);
            multiply_terms(job, tile, tile->terms + i, count, partial + group.matrix * matrix_size);
            if (poll_after(call, tile, count * matrix_size * LANES) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return poll_after(call, tile, 0);
}

static int sum_share(o3l_call *call, void *context, int64_t share, int64_t next_share)
{
    const struct job *job = context;
    const struct pairs *pairs = &job->tiling.convolution->pairs;
    int64_t begin = (job->first_share + share) * job->pairs_a_share;
    int64_t end = smaller((job->first_share + next_share) * job->pairs_a_share, pairs->count);
    struct stretch stretch = {begin, end, row_holding(pairs->splits, pairs->row_count, begin),
                              row_holding(pairs->splits, pairs->row_count, end - 1) + 1};
    struct tile *tile = VARIANT(start_tiles)(call, &job->tiling, stretch);
    if (!tile)
        return O3L_FAILED;
    vec *partial = job->partials + share * partial_size(job);
    memset(partial, 0, (size_t)partial_size(job) * sizeof(vec));
    while (VARIANT(next_tile)(tile))
        if (multiply_tile(call, job, tile, partial) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

/* Adds this round's partial gradients to the result, over a range of [matrix][height]. */
static int add_partials(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct job *job = context;
    int64_t size = partial_size(job), height = job->height, breadth = job->breadth;
    for (int64_t row = begin; row < end; row++)
        for (int64_t v = 0; v < job->vectors; v++) {
            int64_t lanes = smaller(breadth - v * LANES, LANES);
            real *to = job->result + row * breadth + v * LANES;
            vec sum = {0};
            if (job->transposed)
                to = job->result + (row / height * breadth + v * LANES) * height + row % height;
            if (job->first_share && !job->transposed)
                sum = load_first(to, lanes);
            for (int64_t lane = 0; job->first_share && job->transposed && lane < lanes; lane++)
                sum[lane] = to[lane * height];
            for (int64_t share = 0; share < job->share_count; share++)
                sum += job->partials[share * size + row * job->vectors + v];
            if (!job->transposed)
                store_first(to, sum, lanes);
            for (int64_t lane = 0; job->transposed && lane < lanes; lane++)
                to[lane * height] = sum[lane];
        }
    return O3L_OK;
}

/* Of one term: packing a vector costs about as much as three products. */
static int64_t cost_of(int64_t height, int64_t breadth)
{
    return (height + 3) * pieces_of(breadth, LANES);
}

int VARIANT(filter_gradient)(o3l_call *call, const struct convolution *convolution,
                             const void *row_gradients, void *result)
{
    struct job job = {.row_gradients = row_gradients, .result = result};
    int64_t outs = convolution->out_channels;
    if (VARIANT(plan_tiles)(call, convolution, 0, &job.tiling) != O3L_OK)
        return O3L_FAILED;
    int64_t depth = job.tiling.depth, pairs = convolution->pairs.count;
    job.transposed = 5 * cost_of(outs, depth) < 4 * cost_of(depth, outs);
    job.height = job.transposed ? outs : depth;
    job.breadth = job.transposed ? depth : outs;
    job.vectors = pieces_of(job.breadth, LANES);

    int64_t longest = larger(USUAL_SHARE, PAIRS_A_MATRIX * convolution->cell_count);
    int64_t share =
        clamped(TASKS_A_SHARE * job.tiling.work_a_task, convolution->cell_count, longest);
    job.pairs_a_share = pieces_of(pairs, smaller(pieces_of(pairs, share), MOST_SHARES));
    int64_t shares = pieces_of(pairs, job.pairs_a_share);
    int64_t bytes = partial_size(&job) * VEC_BYTES, workers = call->worker_count;
    int64_t held = workers > 1 ? workers * larger(BYTES_A_WORKER / bytes, 1) : 1;
    if (!(job.partials = o3l_scratch(call, smaller(held, shares), bytes)))
        return O3L_FAILED;
    for (; job.first_share < shares; job.first_share += held) {
        job.share_count = smaller(shares - job.first_share, held);
        if (o3l_parallel_for(call, job.share_count, 1, sum_share, &job) != O3L_OK ||
            o3l_parallel_for(call, job.tiling.matrix_count * job.height,
                             pieces_of(VALUES_A_TASK, job.breadth), add_partials, &job) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}
