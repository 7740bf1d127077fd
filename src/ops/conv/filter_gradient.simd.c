/* The gradient of each matrix is the sum, over its terms, of the outer product of the term's values
 * and its row's gradient.
 *
 * The pairs are cut into chunks by size. Each chunk is summed from zero into a partial gradient,
 * and those are added in order. Only how many are held at once depends on the number of workers. */
#include "core/matrix/matrix_block.h"
#include "prefetch.h"
#include "tile.h"

enum {
    TERMS_PER_RUN = 64,
    TASKS_PER_CHUNK = 4,   /* so that a chunk outweighs clearing and adding its partial gradient */
    USUAL_CHUNK = 1 << 14, /* These three keep both chains of roundings short. */
    PAIRS_PER_MATRIX = 256,
    MAX_CHUNKS = 256,
    BYTES_PER_WORKER = 2 << 20,
    VALUES_PER_TASK = 1 << 15,
};

/* A partial gradient is [matrix][height][vectors]. */
struct gradient_plan {
    struct tiling tiling;
    const real *row_gradients;
    bool transposed; /* The lanes run along the input channels. */
    int64_t height, breadth, vectors;
    int64_t pairs_per_chunk;
    int64_t first_chunk, chunk_count; /* of this round */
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
    vec products[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
    multiply_block(BY_COLUMNS, height, width, run->left, column, run->count, panel, products);
    UNROLLED_FOR (int r = 0; r < height; r++)
        UNROLLED_FOR (int v = 0; v < width; v++)
            run->sums[(column + r) * run->stride + v] += products[r][v];
}

ALWAYS_INLINE void add_run(int width, struct run run)
{
    vec panel[TERMS_PER_RUN * MAX_BLOCK_WIDTH];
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
    int64_t ahead_per_block = pieces_of(run.count * height, larger(run.height - height + 1, 1));
    for (; column + height <= run.height; column += height) {
        for (int64_t stop = smaller(ahead + ahead_per_block, run.count); ahead < stop; ahead++)
            prefetch_values(run.terms[run.count + ahead].values, run.depth);
        add_block(height, width, &run, panel, column);
    }
    for (; column + 2 <= run.height; column += 2)
        add_block(2, width, &run, panel, column);
    if (column < run.height)
        add_block(1, width, &run, panel, column);
}

static void multiply_terms(const struct gradient_plan *plan, const struct tile *tile,
                           const struct term *terms, int64_t count, vec *sums)
{
    const real *values[TERMS_PER_RUN], *gradients[TERMS_PER_RUN];
    int64_t outs = plan->tiling.convolution->out_channels;
    for (int64_t i = 0; i < count; i++) {
        values[i] = terms[i].values;
        gradients[i] = plan->row_gradients + tile->slots[terms[i].slot].row * outs;
    }
    for (int64_t v = 0; v < plan->vectors; v += MAX_BLOCK_WIDTH) {
        int64_t width = smaller(plan->vectors - v, MAX_BLOCK_WIDTH);
        struct run run = {.left = plan->transposed ? gradients : values,
                          .right = plan->transposed ? values : gradients,
                          .terms = terms,
                          .count = count,
                          .height = plan->height,
                          .depth = plan->tiling.depth,
                          .first_lane = v * LANES,
                          .last_lanes = smaller(plan->breadth - (v + width - 1) * LANES, LANES),
                          .sums = sums + v,
                          .stride = plan->vectors};
        WITH_CONSTANT_WIDTH(width, add_run, run);
    }
}

static int64_t partial_size(const struct gradient_plan *plan)
{
    return plan->tiling.matrix_count * plan->height * plan->vectors;
}

static int multiply_tile(o3l_call *call, const struct gradient_plan *plan, struct tile *tile,
                         vec *partial)
{
    int64_t matrix_size = plan->height * plan->vectors;
    for (int32_t number = 0; number < tile->group_count; number++) {
        struct group group = tile->groups[number];
        int64_t total = group.end - group.begin;
        int64_t even_run = pieces_of(total, pieces_of(total, TERMS_PER_RUN));
        for (int64_t i = group.begin; i < group.end; i += even_run) {
            int64_t count = smaller(group.end - i, even_run);
            multiply_terms(plan, tile, tile->terms + i, count,
                           partial + group.matrix * matrix_size);
            if (poll_products(call, tile, count * matrix_size * LANES) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return poll_products(call, tile, 0);
}

static int sum_chunk(o3l_call *call, void *context, int64_t chunk, int64_t next_chunk)
{
    const struct gradient_plan *plan = context;
    const struct pairs *pairs = &plan->tiling.convolution->pairs;
    int64_t begin = (plan->first_chunk + chunk) * plan->pairs_per_chunk;
    int64_t end = smaller((plan->first_chunk + next_chunk) * plan->pairs_per_chunk, pairs->count);
    struct pair_range stretch = {begin, end, o3l_row_of(pairs->splits, pairs->row_count, begin),
                                 o3l_row_of(pairs->splits, pairs->row_count, end - 1) + 1};
    struct tile *tile = VARIANT(start_tiles)(call, &plan->tiling, stretch);
    if (!tile)
        return O3L_FAILED;
    vec *partial = plan->partials + chunk * partial_size(plan);
    memset(partial, 0, (size_t)partial_size(plan) * sizeof(vec));
    while (VARIANT(next_tile)(tile))
        if (multiply_tile(call, plan, tile, partial) != O3L_OK)
            return O3L_FAILED;
    return O3L_OK;
}

ALWAYS_INLINE vec load_strided(const real *from, int64_t stride, int64_t lanes)
{
    if (stride == 1)
        return load_first(from, lanes);
    vec v = {0};
    for (int64_t lane = 0; lane < lanes; lane++)
        v[lane] = from[lane * stride];
    return v;
}

ALWAYS_INLINE void store_strided(real *to, int64_t stride, vec v, int64_t lanes)
{
    if (stride == 1)
        store_first(to, v, lanes);
    else
        for (int64_t lane = 0; lane < lanes; lane++)
            to[lane * stride] = v[lane];
}

/* Adds this round's partial gradients to the result, over a range of [matrix][height]. */
static int add_partials(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct gradient_plan *plan = context;
    struct filter_strides strides = plan->tiling.convolution->strides;
    int64_t row_stride = plan->transposed ? strides.out : strides.in;
    int64_t lane_stride = plan->transposed ? strides.in : strides.out;
    int64_t size = partial_size(plan);
    for (int64_t row = begin; row < end; row++) {
        real *to =
            plan->result + row / plan->height * strides.cell + row % plan->height * row_stride;
        for (int64_t v = 0; v < plan->vectors; v++) {
            int64_t lanes = smaller(plan->breadth - v * LANES, LANES);
            real *first = to + v * LANES * lane_stride;
            vec sum = plan->first_chunk ? load_strided(first, lane_stride, lanes) : splat(0);
            for (int64_t chunk = 0; chunk < plan->chunk_count; chunk++)
                sum += plan->partials[chunk * size + row * plan->vectors + v];
            store_strided(first, lane_stride, sum, lanes);
        }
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
    struct gradient_plan plan = {.row_gradients = row_gradients, .result = result};
    int64_t outs = convolution->out_channels;
    if (VARIANT(plan_tiles)(call, convolution, 0, &plan.tiling) != O3L_OK)
        return O3L_FAILED;
    int64_t depth = plan.tiling.depth, pairs = convolution->pairs.count;
    /* The lanes run along the filter's contiguous axis, unless the other is much cheaper. */
    plan.transposed = convolution->strides.out == 1
                          ? 5 * cost_of(outs, depth) < 4 * cost_of(depth, outs)
                          : 4 * cost_of(outs, depth) <= 5 * cost_of(depth, outs);
    plan.height = plan.transposed ? outs : depth;
    plan.breadth = plan.transposed ? depth : outs;
    plan.vectors = pieces_of(plan.breadth, LANES);

    int64_t longest = larger(USUAL_CHUNK, PAIRS_PER_MATRIX * convolution->cell_count);
    int64_t chunk =
        clamped(TASKS_PER_CHUNK * plan.tiling.work_per_task, convolution->cell_count, longest);
    plan.pairs_per_chunk = pieces_of(pairs, smaller(pieces_of(pairs, chunk), MAX_CHUNKS));
    int64_t chunks = pieces_of(pairs, plan.pairs_per_chunk);
    int64_t bytes = partial_size(&plan) * VEC_BYTES, workers = call->worker_count;
    int64_t held = workers > 1 ? workers * larger(BYTES_PER_WORKER / bytes, 1) : 1;
    if (!(plan.partials = o3l_scratch(call, smaller(held, chunks), bytes)))
        return O3L_FAILED;
    for (; plan.first_chunk < chunks; plan.first_chunk += held) {
        plan.chunk_count = smaller(chunks - plan.first_chunk, held);
        if (o3l_parallel_for(call, plan.chunk_count, 1, sum_chunk, &plan) != O3L_OK ||
            o3l_parallel_for(call, plan.tiling.matrix_count * plan.height,
                             pieces_of(VALUES_PER_TASK, plan.breadth * plan.chunk_count),
                             add_partials, &plan) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}
