/* The sum of convolution.h: each group of a tile's terms times its matrix.
 *
 * A filter that fits the L2 cache is packed once, and each task takes all output channels. A larger
 * one is not copied: a task takes a strip of the output channels, and packs one submatrix at a time
 * into the L1 cache while it prefetches the next. */
#include "core/matrix/matrix_block.h"
#include "core/matrix/panels.h"
#include "prefetch.h"
#include "tile.h"

enum { TERMS_PER_RUN = 96, VALUES_PER_TASK = 1 << 17 };
enum {
    PANEL_CHANNELS = MAX_BLOCK_WIDTH * LANES,
    STRIP_CHANNELS = 128,
    SUBMATRIX_STEPS = 128,
    STEPS_PER_TURN = 16
};
enum { MAX_PACKED_BYTES = 1 << 20, MIN_STRIP_CHANNELS = 32 };

/* The output channels of one task. */
struct strip {
    int64_t first_out, outs;
};

/* A packed matrix is a row of panels, each MAX_BLOCK_WIDTH vectors wide but for the last. */
struct product_plan {
    struct tiling tiling;
    /* Too few output channels would leave most lanes idle. Then the lanes run along the input
     * channels, and each output channel has a whole vector, which is added up at the end. */
    bool by_lanes;
    int64_t steps, vectors; /* of a packed matrix */
    int64_t strip_count, strip_vectors, submatrix_steps;
    vec *packed; /* NULL for a large filter */
    real *result;
};

static vec *packed_at(const struct product_plan *plan, int64_t matrix, int64_t step, int64_t vector)
{
    int64_t panel = vector - vector % MAX_BLOCK_WIDTH,
            width = smaller(plan->vectors - panel, MAX_BLOCK_WIDTH);
    return plan->packed + (matrix * plan->vectors + panel) * plan->steps + step * width + vector -
           panel;
}

/* Some input channels of one cell, by at most a panel of output channels. */
struct submatrix {
    int64_t matrix, first_in, ins, first_out, outs;
};

static const real *filter_at(const struct convolution *convolution, int64_t cell, int64_t in,
                             int64_t out)
{
    struct filter_strides strides = convolution->strides;
    return (const real *)convolution->filters + cell * strides.cell + in * strides.in +
           out * strides.out;
}

static void pack_submatrix(const struct convolution *convolution, struct submatrix part, vec *panel)
{
    const real *from = filter_at(convolution, part.matrix, part.first_in, part.first_out);
    int64_t width = pieces_of(part.outs, LANES);
    if (convolution->strides.out == 1)
        pack_panel(panel, width, from, convolution->strides.in, part.ins, part.outs);
    else
        pack_panel_transposed(panel, width, from, convolution->strides.out, part.ins, part.outs);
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
                pack_submatrix(convolution,
                               (struct submatrix){cell, 0, ins, first * LANES,
                                                  smaller(convolution->out_channels - first * LANES,
                                                          PANEL_CHANNELS)},
                               packed_at(plan, matrix, step, first));
    }
    return O3L_OK;
}

struct run {
    const struct term *terms;
    int64_t count, first_step, depth;
    const vec *panel;
    vec *sums;
    int64_t stride; /* of the sums, from slot to slot */
    struct lookahead *rows;
};

ALWAYS_INLINE void add_products(int height, int width, const struct run *run,
                                const struct term *terms,
                                vec products[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH])
{
    /* One row after another, since two terms may share a slot. */
    UNROLLED_FOR (int r = 0; r < height; r++) {
        vec *sums = run->sums + terms[r].slot * run->stride, scale = splat(terms[r].scale);
        UNROLLED_FOR (int v = 0; v < width; v++)
            sums[v] = multiply_add(scale, products[r][v], sums[v]);
    }
}

ALWAYS_INLINE void add_block(enum left_side side, int height, int width, const struct run *run,
                             const struct term *terms)
{
    const real *left[MAX_BLOCK_HEIGHT];
    vec products[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
    UNROLLED_FOR (int r = 0; r < height; r++)
        left[r] = terms[r].values + run->first_step;
    multiply_block(side, height, width, left, 0, run->depth, run->panel, products);
    add_products(height, width, run, terms, products);
}

ALWAYS_INLINE void add_run(int width, enum left_side side, struct run run)
{
    const int height = side == BY_LANES ? 4 : full_height(width);
    int64_t i = 0;
    for (; i + height <= run.count; i += height) {
        for (int r = 0; r < height; r++)
            prefetch_values(run.terms[i + 2 * (int64_t)MAX_BLOCK_HEIGHT + r].values +
                                run.first_step,
                            run.depth);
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
            terms,    count,         0,   plan->tiling.depth, packed_at(plan, matrix, 0, v),
            sums + v, plan->vectors, rows};
        int64_t width = smaller(plan->vectors - v, MAX_BLOCK_WIDTH);
        if (plan->by_lanes)
            WITH_CONSTANT_WIDTH(width, add_run, BY_LANES, run);
        else
            WITH_CONSTANT_WIDTH(width, add_run, BY_ROWS, run);
    }
}

/* The submatrices of a strip go down each panel, and then on to the next panel. */
static struct submatrix submatrix_at(const struct product_plan *plan, int64_t matrix,
                                     int64_t first_in, int64_t first_out)
{
    const struct convolution *convolution = plan->tiling.convolution;
    return (struct submatrix){
        matrix, first_in, smaller(convolution->in_channels - first_in, plan->submatrix_steps),
        first_out, smaller(convolution->out_channels - first_out, PANEL_CHANNELS)};
}

/* The rows of the next submatrix as they lie in the filter, which come into the L2 cache a few at a
 * time. More at once would fill the processor's miss buffers and stall the product. */
struct filter_rows {
    const char *next;
    int64_t left, stride, bytes, at_once;
};

static struct filter_rows rows_of(const struct convolution *convolution, struct submatrix part,
                                  int64_t turns)
{
    bool by_inputs = convolution->strides.out == 1;
    int64_t rows = by_inputs ? part.ins : part.outs;
    return (struct filter_rows){
        .next = (const char *)filter_at(convolution, part.matrix, part.first_in, part.first_out),
        .left = rows,
        .stride = (by_inputs ? convolution->strides.in : convolution->strides.out) * REAL_BYTES,
        .bytes = (by_inputs ? part.outs : part.ins) * REAL_BYTES,
        .at_once = pieces_of(rows, turns)};
}

ALWAYS_INLINE void prefetch_rows(struct filter_rows *rows)
{
    for (int64_t i = 0; i < rows->at_once && rows->left; i++) {
        for (int64_t byte = 0; byte < rows->bytes; byte += LINE_BYTES)
            __builtin_prefetch(rows->next + byte, 0, 2);
        if (--rows->left)
            rows->next += rows->stride;
    }
}

/* add_run, with prefetches between the steps of its first blocks. */
ALWAYS_INLINE void add_run_and_prefetch(int width, struct run run, struct filter_rows *rows)
{
    const int height = full_height(width);
    for (; rows->left && run.count >= height; run.count -= height, run.terms += height) {
        const real *left[MAX_BLOCK_HEIGHT];
        vec products[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
        clear_block(height, width, products);
        UNROLLED_FOR (int r = 0; r < height; r++) {
            left[r] = run.terms[r].values + run.first_step;
            prefetch_values(run.terms[2 * MAX_BLOCK_HEIGHT + r].values + run.first_step, run.depth);
        }
        for (int64_t step = 0; step < run.depth;) {
            prefetch_rows(rows);
            for (int64_t stop = smaller(step + STEPS_PER_TURN, run.depth); step < stop; step++)
                multiply_step(BY_ROWS, height, width, left, 0, step, LANES, run.panel, products);
        }
        add_products(height, width, &run, run.terms, products);
    }
    add_run(width, BY_ROWS, run);
}

static int multiply_by_submatrices(o3l_call *call, const struct product_plan *plan,
                                   struct tile *tile, const struct group *group, struct strip strip)
{
    const struct convolution *convolution = plan->tiling.convolution;
    vec panel[SUBMATRIX_STEPS * MAX_BLOCK_WIDTH];
    int64_t count = group->end - group->begin, end_out = strip.first_out + strip.outs;
    struct submatrix part = submatrix_at(plan, group->matrix, 0, strip.first_out);
    for (bool is_last = false; !is_last;) {
        int64_t in = part.first_in + part.ins, out = part.first_out, matrix = group->matrix;
        if (in == convolution->in_channels) {
            in = 0;
            out += part.outs;
        }
        if ((is_last = out == end_out)) {
            out = strip.first_out;
            matrix = group[group + 1 < tile->groups + tile->group_count].matrix;
        }
        struct submatrix next = submatrix_at(plan, matrix, in, out);
        int64_t width = pieces_of(part.outs, LANES), height = full_height((int)width);
        pack_submatrix(convolution, part, panel);
        struct run run = {.terms = tile->terms + group->begin,
                          .count = count,
                          .first_step = part.first_in,
                          .depth = part.ins,
                          .panel = panel,
                          .sums = tile->sums + (part.first_out - strip.first_out) / LANES,
                          .stride = plan->strip_vectors,
                          .rows = &(struct lookahead){0}};
        struct filter_rows rows = rows_of(
            convolution, next, pieces_of(part.ins, STEPS_PER_TURN) * larger(count / height, 1));
        WITH_CONSTANT_WIDTH(width, add_run_and_prefetch, run, &rows);
        if (poll_products(call, tile, (count + LANES) * part.ins * part.outs) != O3L_OK)
            return O3L_FAILED;
        part = next;
    }
    return O3L_OK;
}

static int multiply_by_packed(o3l_call *call, const struct product_plan *plan, struct tile *tile,
                              const struct group *group, struct lookahead *rows)
{
    for (int64_t i = group->begin; i < group->end; i += TERMS_PER_RUN) {
        int64_t count = smaller(group->end - i, TERMS_PER_RUN);
        multiply_terms(plan, group->matrix, tile->terms + i, count, tile->sums, rows);
        if (poll_products(call, tile, count * plan->steps * plan->vectors * LANES) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* The slots of a long row are added in double precision. */
static void write_long_row(const struct product_plan *plan, bool is_first, const vec *sums,
                           double *totals, real *row, int64_t outs)
{
    for (int64_t out = 0; out < outs; out++) {
        real sum = plan->by_lanes ? sum_of_lanes(sums[out]) : sums[out / LANES][out % LANES];
        totals[out] = is_first ? sum : totals[out] + sum;
        row[out] = (real)totals[out];
    }
}

static void write_rows(const struct product_plan *plan, const struct tile *tile, struct strip strip)
{
    int64_t stride = plan->tiling.convolution->out_channels, vectors = plan->strip_vectors;
    int64_t whole = strip.outs / LANES, rest = strip.outs % LANES;
    const vec *sums = tile->sums;
    for (int32_t i = 0; i < tile->slot_count; i++, sums += vectors) {
        struct slot slot = tile->slots[i];
        real *row = plan->result + slot.row * stride + strip.first_out;
        if (!slot.is_first || !slot.is_last) {
            write_long_row(plan, slot.is_first, sums, tile->long_row, row, strip.outs);
        } else if (plan->by_lanes) {
            for (int64_t out = 0; out < strip.outs; out++)
                row[out] = sum_of_lanes(sums[out]);
        } else {
            for (int64_t v = 0; v < whole; v++)
                store(row + v * LANES, sums[v]);
            if (rest)
                store_first(row + whole * LANES, sums[whole], rest);
        }
    }
}

/* One task: a range of rows, by one strip. */
static int convolve_rows(o3l_call *call, void *context, int64_t task, int64_t next_task)
{
    (void)next_task;
    const struct product_plan *plan = context;
    const struct pairs *pairs = &plan->tiling.convolution->pairs;
    int64_t outs = plan->tiling.convolution->out_channels;
    int64_t begin = task / plan->strip_count * plan->tiling.work_per_task;
    int64_t end = smaller(begin + plan->tiling.work_per_task, work_of(pairs));
    struct strip strip = {task % plan->strip_count * plan->strip_vectors * LANES, 0};
    strip.outs = smaller(outs - strip.first_out, plan->strip_vectors * LANES);
    int64_t row = first_row_from_work(pairs, begin);
    struct pair_range whole_rows = {split_at(pairs, row), pairs->count, row,
                                    first_row_from_work(pairs, end)};
    struct tile *tile = VARIANT(start_tiles)(call, &plan->tiling, whole_rows);
    if (!tile)
        return O3L_FAILED;
    if (!tile->sums) {
        tile->sums = o3l_scratch(call, plan->tiling.max_slots * plan->strip_vectors, sizeof(vec));
        tile->long_row = o3l_scratch(call, outs, sizeof(double));
        if (!tile->sums || !tile->long_row)
            return O3L_FAILED;
    }
    while (VARIANT(next_tile)(tile)) {
        memset(tile->sums, 0, (size_t)(tile->slot_count * plan->strip_vectors) * sizeof(vec));
        int64_t first = tile->slots[0].row, last = tile->slots[tile->slot_count - 1].row;
        struct lookahead rows = {plan->result, first * outs * REAL_BYTES,
                                 (last + 1) * outs * REAL_BYTES};
        for (const struct group *group = tile->groups; group < tile->groups + tile->group_count;
             group++)
            if (plan->packed ? multiply_by_packed(call, plan, tile, group, &rows)
                             : multiply_by_submatrices(call, plan, tile, group, strip))
                return O3L_FAILED;
        write_rows(plan, tile, strip);
    }
    return O3L_OK;
}

/* Tasks of about a full tile, over which the packing is amortised. */
static int plan_strips(o3l_call *call, const struct convolution *convolution,
                       struct product_plan *plan)
{
    int64_t panels = pieces_of(convolution->out_channels, PANEL_CHANNELS),
            ins = convolution->in_channels;
    plan->strip_vectors =
        MAX_BLOCK_WIDTH * pieces_of(panels, pieces_of(panels, STRIP_CHANNELS / PANEL_CHANNELS));
    plan->strip_count = pieces_of(plan->vectors, plan->strip_vectors);
    plan->submatrix_steps = LANES * pieces_of(ins, LANES * pieces_of(ins, SUBMATRIX_STEPS));
    if (VARIANT(plan_tiles)(call, convolution, plan->strip_vectors * VEC_BYTES, &plan->tiling))
        return O3L_FAILED;
    int64_t work = work_of(&convolution->pairs);
    int64_t slots = plan->tiling.max_slots * (work / convolution->pairs.row_count);
    int64_t most = larger(smaller(slots, plan->tiling.max_terms + plan->tiling.max_slots / 4),
                          plan->tiling.work_per_task);
    plan->tiling.work_per_task = pieces_of(work, pieces_of(work, most));
    return O3L_OK;
}

static int pack_filter(o3l_call *call, const struct convolution *convolution,
                       struct product_plan *plan)
{
    int64_t outs = convolution->out_channels;
    int64_t slot_bytes = (outs < LANES ? outs : plan->vectors) * VEC_BYTES;
    if (VARIANT(plan_tiles)(call, convolution, slot_bytes, &plan->tiling) != O3L_OK)
        return O3L_FAILED;
    plan->steps = plan->tiling.depth;
    /* Adding a vector to a slot's sums costs about as much as four steps. */
    plan->by_lanes = outs * (pieces_of(plan->steps, LANES) + 4) < plan->steps;
    if (plan->by_lanes) {
        plan->steps = pieces_of(plan->steps, LANES);
        plan->vectors = outs;
    }
    plan->strip_count = 1;
    plan->strip_vectors = plan->vectors;
    int64_t matrices = plan->tiling.matrix_count;
    if (!(plan->packed = o3l_scratch(call, matrices * plan->steps * plan->vectors, sizeof(vec))))
        return O3L_FAILED;
    return o3l_parallel_for(call, matrices * pieces_of(plan->vectors, MAX_BLOCK_WIDTH),
                            pieces_of(VALUES_PER_TASK, plan->steps * PANEL_CHANNELS), pack_panels,
                            plan);
}

int VARIANT(convolve)(o3l_call *call, const struct convolution *convolution, void *result)
{
    int64_t ins = convolution->in_channels, outs = convolution->out_channels;
    struct product_plan plan = {.vectors = pieces_of(outs, LANES), .result = result};
    bool is_large = !convolution->geometry && smaller(ins, outs) >= MIN_STRIP_CHANNELS &&
                    convolution->cell_count * ins * outs * REAL_BYTES > MAX_PACKED_BYTES;
    if ((is_large ? plan_strips : pack_filter)(call, convolution, &plan) != O3L_OK)
        return O3L_FAILED;
    int64_t ranges = pieces_of(work_of(&convolution->pairs), plan.tiling.work_per_task);
    return o3l_parallel_for(call, ranges * plan.strip_count, 1, convolve_rows, &plan);
}
