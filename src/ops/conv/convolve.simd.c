/* The sum of convolution.h: each group of a tile's terms times its matrix. */
#include "core/matrix/matrix_block.h"
#include "core/matrix/panels.h"
#include "prefetch.h"
#include "tile.h"

enum { TERMS_PER_RUN = 96, VALUES_PER_TASK = 1 << 17 };

/* A packed matrix is a row of panels, each MAX_BLOCK_WIDTH vectors wide but for the last. */
struct product_plan {
    struct tiling tiling;
    /* Too few output channels would leave most lanes idle. Then the lanes run along the input
     * channels, and each output channel has a whole vector, which is added up at the end. */
    bool by_lanes;
    int64_t steps, vectors; /* of a packed matrix */
    vec *packed;
    real *result;
};

static vec *packed_at(const struct product_plan *plan, int64_t matrix, int64_t step, int64_t vector)
{
    int64_t panel = vector - vector % MAX_BLOCK_WIDTH,
            width = smaller(plan->vectors - panel, MAX_BLOCK_WIDTH);
    return plan->packed + (matrix * plan->vectors + panel) * plan->steps + step * width + vector -
           panel;
}

/* Packs the input channels of one cell as consecutive steps of a panel. */
static void pack_cell(const struct convolution *convolution, int64_t cell, int64_t first_out,
                      int64_t width, vec *steps)
{
    struct filter_strides strides = convolution->strides;
    const real *from =
        (const real *)convolution->filters + cell * strides.cell + first_out * strides.out;
    int64_t columns = smaller(convolution->out_channels - first_out, width * LANES);
    if (strides.out == 1)
        pack_panel(steps, width, from, strides.in, convolution->in_channels, columns);
    else
        pack_panel_transposed(steps, width, from, strides.out, convolution->in_channels, columns);
}

static void pack_by_lanes(const struct product_plan *plan, int64_t matrix, int64_t out)
{
    const struct convolution *convolution = plan->tiling.convolution;
    struct filter_strides strides = convolution->strides;
    int64_t ins = convolution->in_channels, depth = plan->tiling.depth;
    const real *from = (const real *)convolution->filters + out * strides.out;
    *packed_at(plan, matrix, plan->steps - 1, out) = splat(0);
    for (int64_t row = 0, cell = matrix; row < depth; cell++)
        for (int64_t in = 0; in < ins; in++, row++)
            (*packed_at(plan, matrix, row / LANES, out))[row % LANES] =
                from[cell * strides.cell + in * strides.in];
}

/* Over a range of [matrix][panel]. A whole filter is one matrix, whose steps go cell by cell. */
static int pack_panels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct product_plan *plan = context;
    const struct convolution *convolution = plan->tiling.convolution;
    int64_t panels = pieces_of(plan->vectors, MAX_BLOCK_WIDTH), ins = convolution->in_channels;
    for (int64_t i = begin; i < end; i++) {
        int64_t matrix = i / panels, first = i % panels * MAX_BLOCK_WIDTH;
        int64_t width = smaller(plan->vectors - first, MAX_BLOCK_WIDTH);
        if (plan->by_lanes)
            for (int64_t out = first; out < first + width; out++)
                pack_by_lanes(plan, matrix, out);
        else
            for (int64_t step = 0, cell = matrix; step < plan->steps; step += ins, cell++)
                pack_cell(convolution, cell, first * LANES, width,
                          packed_at(plan, matrix, step, first));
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
    const real *left[MAX_BLOCK_HEIGHT];
    vec products[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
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
            prefetch_values(run.terms[i + 2 * (int64_t)MAX_BLOCK_HEIGHT + r].values, run.depth);
        look_ahead(run.rows, width * height * VEC_BYTES / LINE_BYTES / 2);
        add_block(side, height, width, &run, run.terms + i);
    }
    for (; side == BY_ROWS && i + 2 <= run.count; i += 2)
        add_block(side, 2, width, &run, run.terms + i);
    for (; i < run.count; i++)
        add_block(side, 1, width, &run, run.terms + i);
}

static void multiply_terms(const struct product_plan *plan, int64_t matrix,
                           const struct term *terms, int64_t count, vec *sums,
                           struct lookahead *rows)
{
    for (int64_t v = 0; v < plan->vectors; v += MAX_BLOCK_WIDTH) {
        struct run run = {
            terms,         count, plan->tiling.depth, packed_at(plan, matrix, 0, v), sums + v,
            plan->vectors, rows};
        int64_t width = smaller(plan->vectors - v, MAX_BLOCK_WIDTH);
        if (plan->by_lanes)
            WITH_CONSTANT_WIDTH(width, add_run, BY_LANES, run);
        else
            WITH_CONSTANT_WIDTH(width, add_run, BY_ROWS, run);
    }
}

/* The slots of a long row are added in double precision. */
static void write_long_row(const struct product_plan *plan, struct slot slot, const vec *sums,
                           double *totals)
{
    int64_t outs = plan->tiling.convolution->out_channels;
    for (int64_t out = 0; out < outs; out++) {
        real sum = plan->by_lanes ? sum_of_lanes(sums[out]) : sums[out / LANES][out % LANES];
        totals[out] = slot.is_first ? sum : totals[out] + sum;
        plan->result[slot.row * outs + out] = (real)totals[out];
    }
}

static void write_rows(const struct product_plan *plan, const struct tile *tile)
{
    int64_t outs = plan->tiling.convolution->out_channels, vectors = plan->vectors;
    int64_t whole = outs / LANES, rest = outs % LANES;
    const vec *sums = tile->sums;
    for (int32_t i = 0; i < tile->slot_count; i++, sums += vectors) {
        struct slot slot = tile->slots[i];
        real *row = plan->result + slot.row * outs;
        if (!slot.is_first || !slot.is_last) {
            write_long_row(plan, slot, sums, tile->long_row);
        } else if (plan->by_lanes) {
            for (int64_t out = 0; out < outs; out++)
                row[out] = sum_of_lanes(sums[out]);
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
    const struct product_plan *plan = context;
    const struct pairs *pairs = &plan->tiling.convolution->pairs;
    int64_t row = first_row_from_work(pairs, begin);
    struct pair_range whole_rows = {split_at(pairs, row), pairs->count, row,
                                    first_row_from_work(pairs, end)};
    struct tile *tile = VARIANT(start_tiles)(call, &plan->tiling, whole_rows);
    if (!tile)
        return O3L_FAILED;
    int64_t outs = plan->tiling.convolution->out_channels;
    if (!tile->sums) {
        tile->sums = o3l_scratch(call, plan->tiling.max_slots * plan->vectors, sizeof(vec));
        tile->long_row = o3l_scratch(call, outs, sizeof(double));
        if (!tile->sums || !tile->long_row)
            return O3L_FAILED;
    }
    while (VARIANT(next_tile)(tile)) {
        memset(tile->sums, 0, (size_t)(tile->slot_count * plan->vectors) * sizeof(vec));
        int64_t first = tile->slots[0].row, last = tile->slots[tile->slot_count - 1].row;
        struct lookahead rows = {plan->result, first * outs * REAL_BYTES,
                                 (last + 1) * outs * REAL_BYTES};
        for (const struct group *group = tile->groups; group < tile->groups + tile->group_count;
             group++)
            for (int64_t i = group->begin; i < group->end; i += TERMS_PER_RUN) {
                int64_t count = smaller(group->end - i, TERMS_PER_RUN);
                multiply_terms(plan, group->matrix, tile->terms + i, count, tile->sums, &rows);
                if (poll_products(call, tile, count * plan->steps * plan->vectors * LANES) !=
                    O3L_OK)
                    return O3L_FAILED;
            }
        write_rows(plan, tile);
    }
    return O3L_OK;
}

int VARIANT(convolve)(o3l_call *call, const struct convolution *convolution, void *result)
{
    int64_t outs = convolution->out_channels;
    struct product_plan plan = {.vectors = pieces_of(outs, LANES), .result = result};
    int64_t slot_bytes = (outs < LANES ? outs : plan.vectors) * VEC_BYTES;
    if (VARIANT(plan_tiles)(call, convolution, slot_bytes, &plan.tiling) != O3L_OK)
        return O3L_FAILED;
    plan.steps = plan.tiling.depth;
    /* Adding a vector to a slot's sums costs about as much as four steps. */
    plan.by_lanes = outs * (pieces_of(plan.steps, LANES) + 4) < plan.steps;
    if (plan.by_lanes) {
        plan.steps = pieces_of(plan.steps, LANES);
        plan.vectors = outs;
    }
    int64_t matrices = plan.tiling.matrix_count, size = plan.steps * plan.vectors;
    if (!(plan.packed = o3l_scratch(call, matrices * size, sizeof(vec))) ||
        o3l_parallel_for(call, matrices * pieces_of(plan.vectors, MAX_BLOCK_WIDTH),
                         pieces_of(VALUES_PER_TASK, plan.steps * MAX_BLOCK_WIDTH * LANES),
                         pack_panels, &plan) != O3L_OK)
        return O3L_FAILED;
    return o3l_parallel_for(call, work_of(&convolution->pairs), plan.tiling.work_per_task,
                            convolve_rows, &plan);
}
