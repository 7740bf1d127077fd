/* The sum of convolution.h: each group of a tile's terms times its matrix. */
#include "core/matrix/matrix_block.h"
#include "prefetch.h"
#include "tile.h"

enum { TERMS_A_RUN = 96, VALUES_A_TASK = 1 << 17, ROWS_A_POLL = 256 };

/* A packed matrix is a row of panels, each WIDEST vectors wide but for the last. */
struct job {
    struct tiling tiling;
    /* Too few output channels would leave most lanes idle. Then the lanes run along the input
     * channels, and each output channel has a whole vector, which is added up at the end. */
    bool by_lanes;
    int64_t steps, vectors; /* of a packed matrix */
    vec *packed;
    real *result;
};

static vec *packed_at(const struct job *job, int64_t matrix, int64_t step, int64_t vector)
{
    int64_t panel = vector - vector % WIDEST, width = smaller(job->vectors - panel, WIDEST);
    return job->packed + (matrix * job->vectors + panel) * job->steps + step * width + vector -
           panel;
}

static int pack_matrices(o3l_call *call, void *context, int64_t begin, int64_t end)
{

    const struct job *job = context;
    const struct convolution *convolution = job->tiling.convolution;
    int64_t ins = convolution->in_channels, outs = convolution->out_channels;
    int64_t depth = job->tiling.depth, size = job->steps * job->vectors;
    bool transposed = convolution->filters_are_transposed;
    if (job->by_lanes)
        memset(job->packed + begin * size, 0, (size_t)((end - begin) * size) * sizeof(vec));
    for (int64_t matrix = begin; matrix < end; matrix++)
        for (int64_t row = 0, stride = transposed ? ins : 1; row < depth; row++) {
            if (row % ROWS_A_POLL == ROWS_A_POLL - 1 && o3l_poll(call) != O3L_OK)
                return O3L_FAILED;
            int64_t in = row % ins;
            const real *from = (const real *)convolution->filters +
                               (matrix * depth + row - in) * outs + (transposed ? in : in * outs);
            for (int64_t v = 0; v < job->vectors; v++) {
                if (job->by_lanes) {
                    (*packed_at(job, matrix, row / LANES, v))[row % LANES] = from[v * stride];
                    continue;
                }
                int64_t lanes = smaller(outs - v * LANES, LANES);
                vec *to = packed_at(job, matrix, row, v);
                *to = transposed ? splat(0) : load_first(from + v * LANES, lanes);
                for (int64_t lane = 0; transposed && lane < lanes; lane++)
                    (*to)[lane] = from[(v * LANES + lane) * stride];
            }
        }
    return O3L_OK;
}

struct run {
    const struct term *terms;
    int64_t count, depth;
    const vec *panel;
    vec *sums;
    int64_t stride; /* of the sums, from slot to slot */
    struct lookahead *rows;
};

ALWAYS_INLINE void add_block(enum left_side side, int height, int width, const struct run *run,
                             const struct term *terms)
{
    const real *left[TALLEST];
    vec products[TALLEST][WIDEST];
    UNROLLED_FOR (int r = 0; r < height; r++)
        left[r] = terms[r].values;
    multiply_block(side, height, width, left, 0, run->depth, run->panel, products);
    /* One row after another, since two terms may share a slot. */
    UNROLLED_FOR (int r = 0; r < height; r++) {
        vec *sums = run->sums + terms[r].slot * run->stride, scale = splat(terms[r].scale);
        UNROLLED_FOR (int v = 0; v < width; v++)
            sums[v] = multiply_add(scale, products[r][v], sums[v]);
    }
}

ALWAYS_INLINE void add_run(int width, enum left_side side, struct run run)
{
    const int height = side == BY_LANES ? 4 : full_height(width);
    int64_t i = 0;
    for (; i + height <= run.count; i += height) {
        for (int r = 0; r < height; r++)
            prefetch_values(run.terms[i + 2 * (int64_t)TALLEST + r].values, run.depth);
        look_ahead(run.rows, width * height * VEC_BYTES / LINE_BYTES / 2);
        add_block(side, height, width, &run, run.terms + i);
    }
    for (; side == BY_ROWS && i + 2 <= run.count; i += 2)
        add_block(side, 2, width, &run, run.terms + i);
    for (; i < run.count; i++)
        add_block(side, 1, width, &run, run.terms + i);
}

static void multiply_terms(const struct job *job, int64_t matrix, const struct term *terms,
                           int64_t count, vec *sums, struct lookahead *rows)
{
    for (int64_t v = 0; v < job->vectors; v += WIDEST) {
        struct run run = {
            terms,        count, job->tiling.depth, packed_at(job, matrix, 0, v), sums + v,
            job->vectors, rows};
        int64_t width = smaller(job->vectors - v, WIDEST);
        if (job->by_lanes)
            WITH_CONSTANT_WIDTH(width, add_run, BY_LANES, run);
        else
            WITH_CONSTANT_WIDTH(width, add_run, BY_ROWS, run);
    }
}

static real across_all_lanes(vec v)
{
    real lanes[LANES];
    store(lanes, v);
    UNROLLED_FOR (int half = LANES / 2; half > 0; half /= 2)
        UNROLLED_FOR (int lane = 0; lane < half; lane++)
            lanes[lane] += lanes[lane + half];
    return lanes[0];
}

/* The slots of a long row are added in double precision. */
static void write_long_row(const struct job *job, struct slot slot, const vec *sums, double *totals)
{
    int64_t outs = job->tiling.convolution->out_channels;
    for (int64_t out = 0; out < outs; out++) {
        real sum = job->by_lanes ? across_all_lanes(sums[out]) : sums[out / LANES][out % LANES];
        totals[out] = slot.is_first ? sum : totals[out] + sum;
        job->result[slot.row * outs + out] = (real)totals[out];
    }
}

static void write_rows(const struct job *job, const struct tile *tile)
{
    int64_t outs = job->tiling.convolution->out_channels, vectors = job->vectors;
    int64_t whole = outs / LANES, rest = outs % LANES;
    const vec *sums = tile->sums;
    for (int32_t i = 0; i < tile->slot_count; i++, sums += vectors) {
        struct slot slot = tile->slots[i];
        real *row = job->result + slot.row * outs;
        if (!slot.is_first || !slot.is_last) {
            write_long_row(job, slot, sums, tile->long_row);
        } else if (job->by_lanes) {
            for (int64_t out = 0; out < outs; out++)
                row[out] = across_all_lanes(sums[out]);
        } else {
            for (int64_t v = 0; v < whole; v++)
                store(row + v * LANES, sums[v]);
            if (rest)
                store_first(row + whole * LANES, sums[whole], rest);
        }
    }
}

static int convolve_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct job *job = context;
    const struct pairs *pairs = &job->tiling.convolution->pairs;
    int64_t row = first_row_from_work(pairs, begin);
    struct stretch whole_rows = {split_at(pairs, row), pairs->count, row,
                                 first_row_from_work(pairs, end)};
    struct tile *tile = VARIANT(start_tiles)(call, &job->tiling, whole_rows);
    if (!tile)
        return O3L_FAILED;
    int64_t outs = job->tiling.convolution->out_channels;
    if (!tile->sums) {
        tile->sums = o3l_scratch(call, job->tiling.most_slots * job->vectors, sizeof(vec));
        tile->long_row = o3l_scratch(call, outs, sizeof(double));
        if (!tile->sums || !tile->long_row)
            return O3L_FAILED;
    }
    while (VARIANT(next_tile)(tile)) {
        memset(tile->sums, 0, (size_t)(tile->slot_count * job->vectors) * sizeof(vec));
        int64_t first = tile->slots[0].row, last = tile->slots[tile->slot_count - 1].row;
        struct lookahead rows = {job->result, first * outs * REAL_BYTES,
                                 (last + 1) * outs * REAL_BYTES};
        for (const struct group *group = tile->groups; group < tile->groups + tile->group_count;
             group++)
            for (int64_t i = group->begin; i < group->end; i += TERMS_A_RUN) {
                int64_t count = smaller(group->end - i, TERMS_A_RUN);
                multiply_terms(job, group->matrix, tile->terms + i, count, tile->sums, &rows);
                if (poll_after(call, tile, count * job->steps * job->vectors * LANES) != O3L_OK)
                    return O3L_FAILED;
            }
        write_rows(job, tile);
    }
    return O3L_OK;
}

int VARIANT(convolve)(o3l_call *call, const struct convolution *convolution, void *result)
{
    int64_t outs = convolution->out_channels;
    struct job job = {.vectors = pieces_of(outs, LANES), .result = result};
    int64_t slot_bytes = (outs < LANES ? outs : job.vectors) * VEC_BYTES;
    if (VARIANT(plan_tiles)(call, convolution, slot_bytes, &job.tiling) != O3L_OK)
        return O3L_FAILED;
    job.steps = job.tiling.depth;
    /* Adding a vector to a slot's sums costs about as much as four steps. */
    job.by_lanes = outs * (pieces_of(job.steps, LANES) + 4) < job.steps;
    if (job.by_lanes) {
        job.steps = pieces_of(job.steps, LANES);
        job.vectors = outs;
    }
    int64_t matrices = job.tiling.matrix_count, size = job.steps * job.vectors;
    if (!(job.packed = o3l_scratch(call, matrices * size, sizeof(vec))) ||
        o3l_parallel_for(call, matrices, pieces_of(VALUES_A_TASK, size * LANES), pack_matrices,
                         &job) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, work_of(&convolution->pairs), job.tiling.work_a_task,
                            convolve_rows, &job);
}
