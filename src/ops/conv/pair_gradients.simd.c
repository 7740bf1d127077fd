/* The responses of convolution.h, and their derivatives by the geometry.
 *
 * A task takes a batch of consecutive pairs. A term is a row and a cell that one of its pairs uses,
 * and its image is that cell's matrix times the row's gradient. The terms are grouped by cell for
 * the matrix block. A pair's product at a corner is then its features times one image. */
#include "core/matrix/matrix_block.h"
#include "core/matrix/panels.h"
#include "prefetch.h"
#include "weights.h"

enum { IMAGE_BYTES = 2 << 20, MAX_TERMS = 8192, VALUES_PER_TASK = 1 << 17, PAIRS_AHEAD = 8 };
enum { PANEL_CHANNELS = MAX_BLOCK_WIDTH * LANES };

struct cell_state {
    int32_t last_row, last_term; /* The row counts from 1, and 0 is none. */
    int32_t count;               /* of its terms, and then where the next goes in their order */
};

/* A worker's memory. All cell states are zero between batches. */
struct batch {
    int64_t begin, end;
    int32_t *rows;     /* of each pair */
    int32_t *terms_of; /* each pair's term at each corner */
    int32_t *term_rows, *term_cells, *order, *used_cells;
    int32_t term_count, used_count;
    struct cell_state *cells;
    vec *images;
    struct window *window;
};

struct plan {
    struct convolution convolution; /* without the scales */
    const real *scales;
    struct pair_gradients *gradients;
    int corners;
    int64_t vectors, batch_size; /* The first is the length of an image. */
    vec *packed;                 /* for each cell, the panels of its transposed matrix */
    struct batch *batches;       /* of each worker */
    double (*sums)[6];           /* of each task: by the extents, then by the offset */
};

static vec *panel_at(const struct plan *plan, int64_t cell, int64_t vector)
{
    return plan->packed + (cell * plan->vectors + vector) * plan->convolution.out_channels;
}

static int pack_cells(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct plan *plan = context;
    const struct filter_strides strides = plan->convolution.strides;
    int64_t ins = plan->convolution.in_channels, outs = plan->convolution.out_channels;
    for (int64_t cell = begin; cell < end; cell++)
        for (int64_t in = 0; in < ins; in += PANEL_CHANNELS) {
            const real *from =
                (const real *)plan->convolution.filters + cell * strides.cell + in * strides.in;
            int64_t columns = smaller(ins - in, PANEL_CHANNELS), width = pieces_of(columns, LANES);
            vec *panel = panel_at(plan, cell, in / LANES);
            if (strides.in == 1)
                pack_panel(panel, width, from, strides.out, outs, columns);
            else
                pack_panel_transposed(panel, width, from, strides.in, outs, columns);
        }
    return O3L_OK;
}

/* NULL on failure. */
static struct batch *own_batch(o3l_call *call, const struct plan *plan)
{
    struct batch *batch = &plan->batches[call->worker];
    if (batch->rows)
        return batch;
    int64_t terms = plan->batch_size * plan->corners;
    int32_t *lists = o3l_scratch(call, 6 * terms, sizeof *lists);
    batch->cells = o3l_scratch_zeroed(call, plan->convolution.cell_count, sizeof *batch->cells);
    batch->images = o3l_scratch(call, terms * plan->vectors, sizeof(vec));
    batch->window = o3l_scratch(call, 1, sizeof *batch->window);
    if (!lists || !batch->cells || !batch->images || !batch->window)
        return NULL;
    batch->rows = lists;
    batch->terms_of = lists + terms;
    batch->term_rows = lists + 2 * terms;
    batch->term_cells = lists + 3 * terms;
    batch->order = lists + 4 * terms;
    batch->used_cells = lists + 5 * terms;
    return batch;
}

static void list_rows(const struct pairs *pairs, struct batch *batch)
{
    int64_t row = o3l_row_of(pairs->splits, pairs->row_count, batch->begin);
    for (int64_t pair = batch->begin; pair < batch->end; pair++) {
        while (row + 1 < pairs->row_count && pairs->splits[row + 1] <= pair)
            row++;
        batch->rows[pair - batch->begin] = (int32_t)row;
    }
}

/* Moves the window to `pair`, and returns where the batch's pairs in it end. */
static int64_t move_window(const struct plan *plan, struct batch *batch, int64_t pair)
{
    int64_t row = batch->rows[pair - batch->begin];
    int64_t stop = clamped(split_at(&plan->convolution.pairs, row + 1), pair + 1,
                           smaller(pair + PAIRS_PER_SLOT, plan->convolution.pairs.count));
    VARIANT(weigh_pairs)(&plan->convolution, row, pair, stop, batch->window);
    return smaller(batch->window->end, batch->end);
}

ALWAYS_INLINE int32_t term_for(struct batch *batch, int32_t row, int64_t cell)
{
    struct cell_state *state = &batch->cells[cell];
    if (state->last_row != row + 1) {
        state->last_row = row + 1;
        state->last_term = batch->term_count++;
        batch->term_rows[state->last_term] = row;
        batch->term_cells[state->last_term] = (int32_t)cell;
        if (!state->count++)
            batch->used_cells[batch->used_count++] = (int32_t)cell;
    }
    return state->last_term;
}

static void list_terms(const struct plan *plan, struct batch *batch)
{
    const struct convolution *convolution = &plan->convolution;
    int32_t *terms = batch->terms_of;
    batch->term_count = batch->used_count = 0;
    if (!convolution->geometry) {
        for (int64_t pair = batch->begin; pair < batch->end; pair++)
            *terms++ = term_for(batch, batch->rows[pair - batch->begin],
                                cell_at(&convolution->pairs, pair, convolution->cell_count));
        return;
    }
    int64_t offsets[CORNERS];
    for (int corner = 0; corner < CORNERS; corner++)
        offsets[corner] = corner_offset(convolution->geometry, corner);
    for (int64_t pair = batch->begin; pair < batch->end;)
        for (int64_t place = 0, stop = move_window(plan, batch, pair); pair < stop; pair++, place++)
            for (int corner = 0; corner < plan->corners; corner++)
                *terms++ = term_for(batch, batch->rows[pair - batch->begin],
                                    batch->window->lowest_cell[place] + offsets[corner]);
}

/* Some terms of one cell, and the part of their images that one panel gives. */
struct term_run {
    const int32_t *terms;
    int64_t count, vector;
    const vec *panel;
};

ALWAYS_INLINE void multiply_terms(int height, int width, const struct plan *plan,
                                  const struct batch *batch, struct term_run run)
{
    const real *left[MAX_BLOCK_HEIGHT];
    vec products[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
    int64_t outs = plan->convolution.out_channels;
    UNROLLED_FOR (int r = 0; r < height; r++)
        left[r] = (const real *)plan->gradients->row_gradients +
                  batch->term_rows[run.terms[smaller(r, run.count - 1)]] * outs;
    multiply_block(BY_ROWS, height, width, left, 0, outs, run.panel, products);
    /* A block that is not full repeats its last term. */
    UNROLLED_FOR (int r = 0; r < height; r++)
        UNROLLED_FOR (int v = 0; v < width; v++)
            batch->images[run.terms[smaller(r, run.count - 1)] * plan->vectors + run.vector + v] =
                products[r][v];
}

ALWAYS_INLINE void multiply_run(int width, const struct plan *plan, const struct batch *batch,
                                struct term_run run)
{
    const int height = full_height(width);
    for (; run.count > 3; run.count -= smaller(height, run.count)) {
        multiply_terms(height, width, plan, batch, run);
        run.terms += smaller(height, run.count);
    }
    if (run.count)
        multiply_terms(3, width, plan, batch, run);
}

static int make_images(o3l_call *call, const struct plan *plan, struct batch *batch)
{
    for (int32_t i = 0, place = 0; i < batch->used_count; i++) {
        struct cell_state *state = &batch->cells[batch->used_cells[i]];
        int32_t count = state->count;
        state->count = place;
        place += count;
    }
    for (int32_t term = 0; term < batch->term_count; term++)
        batch->order[batch->cells[batch->term_cells[term]].count++] = term;
    for (int64_t i = 0, start = 0, tally = 0; i < batch->used_count; i++) {
        int64_t cell = batch->used_cells[i], stop = batch->cells[cell].count;
        for (int64_t v = 0; v < plan->vectors; v += MAX_BLOCK_WIDTH) {
            struct term_run run = {batch->order + start, stop - start, v, panel_at(plan, cell, v)};
            WITH_CONSTANT_WIDTH(smaller(plan->vectors - v, MAX_BLOCK_WIDTH), multiply_run, plan,
                                batch, run);
            if (o3l_poll_after(call, &tally, run.count * plan->convolution.out_channels / 16))
                return O3L_FAILED;
        }
        batch->cells[cell] = (struct cell_state){0};
        start = stop;
    }
    return O3L_OK;
}

/* Sets products[corner][lane] for `count` pairs from `first` on, and 0 in the other lanes. */
ALWAYS_INLINE void find_products(int corners, const struct plan *plan, const struct batch *batch,
                                 int64_t first, int64_t count, vec *products)
{
    const struct pairs *pairs = &plan->convolution.pairs;
    const int64_t ins = plan->convolution.in_channels, last = plan->vectors - 1;
    const real *all_features = plan->convolution.features;
    real lanes[CORNERS][LANES] = {0};
    for (int64_t lane = 0, pair = first; lane < count; lane++, pair++) {
        prefetch_values(all_features +
                            source_at(pairs, smaller(pair + PAIRS_AHEAD, pairs->count - 1)) * ins,
                        ins);
        const real *features = all_features + source_at(pairs, pair) * ins;
        const vec *images[CORNERS];
        vec sums[CORNERS], tail = load_first(features + last * LANES, ins - last * LANES);
        UNROLLED_FOR (int corner = 0; corner < corners; corner++) {
            images[corner] =
                batch->images +
                batch->terms_of[(pair - batch->begin) * corners + corner] * plan->vectors;
            sums[corner] = tail * images[corner][last];
        }
        for (int64_t v = 0; v < last; v++)
            UNROLLED_FOR (int corner = 0; corner < corners; corner++)
                sums[corner] =
                    multiply_add(load(features + v * LANES), images[corner][v], sums[corner]);
        UNROLLED_FOR (int corner = 0; corner < corners; corner++)
            lanes[corner][lane] = sum_of_lanes(sums[corner]);
    }
    UNROLLED_FOR (int corner = 0; corner < corners; corner++)
        products[corner] = load(lanes[corner]);
}

static void write_slopes(const struct plan *plan, const struct slopes *slopes, int64_t first,
                         int64_t count, double *sums)
{
    real *by_source = plan->gradients->by_source, *by_extent = plan->gradients->by_extent;
    vec scale = plan->scales ? load_first(plan->scales + first, count) : splat(1);
    UNROLLED_FOR (int axis = 0; axis < 3; axis++) {
        vec source = slopes->by_source[axis] * scale, extent = slopes->by_extent[axis] * scale;
        for (int64_t lane = 0; lane < count; lane++)
            by_source[3 * (first + lane) + axis] = source[lane];
        for (int64_t lane = 0; by_extent && lane < count; lane++)
            by_extent[3 * (first + lane) + axis] = extent[lane];
        sums[axis] += sum_of_lanes(choose(first_lanes(count), extent, splat(0)));
        sums[3 + axis] +=
            sum_of_lanes(choose(first_lanes(count), slopes->by_offset[axis] * scale, splat(0)));
    }
}

static void blend_products(const struct plan *plan, struct batch *batch, double *sums)
{
    real *responses = plan->gradients->responses;
    for (int64_t start = batch->begin, stop; start < batch->end; start = stop) {
        stop = move_window(plan, batch, start);
        for (int64_t pair = start; pair < stop; pair += LANES) {
            int64_t count = smaller(stop - pair, LANES);
            vec products[CORNERS], response = {0};
            find_products(CORNERS, plan, batch, pair, count, products);
            if (responses) {
                UNROLLED_FOR (int corner = 0; corner < CORNERS; corner++)
                    response +=
                        products[corner] * load(&batch->window->weights[corner][pair - start]);
                store_first(responses + pair, response, count);
            } else {
                struct slopes slopes;
                VARIANT(find_slopes)(plan->convolution.geometry, batch->window, pair - start,
                                     products, &slopes);
                write_slopes(plan, &slopes, pair, count, sums);
            }
        }
    }
}

static int run_batch(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct plan *plan = context;
    struct batch *batch = own_batch(call, plan);
    if (!batch)
        return O3L_FAILED;
    batch->begin = begin;
    batch->end = end;
    list_rows(&plan->convolution.pairs, batch);
    list_terms(plan, batch);
    if (make_images(call, plan, batch) != O3L_OK)
        return O3L_FAILED;
    if (plan->corners == CORNERS) {
        blend_products(plan, batch, plan->sums[begin / plan->batch_size]);
        return O3L_OK;
    }
    for (int64_t pair = begin; pair < end; pair += LANES) {
        vec product;
        find_products(1, plan, batch, pair, smaller(end - pair, LANES), &product);
        store_first((real *)plan->gradients->responses + pair, product, smaller(end - pair, LANES));
    }
    return O3L_OK;
}

int VARIANT(find_pair_gradients)(o3l_call *call, const struct convolution *convolution,
                                 struct pair_gradients *gradients)
{
    struct plan plan = {.convolution = *convolution,
                        .scales = convolution->pairs.scales,
                        .gradients = gradients,
                        .corners = convolution->geometry ? corner_count(convolution->geometry) : 1,
                        .vectors = pieces_of(convolution->in_channels, LANES)};
    plan.convolution.pairs.scales = NULL;
    int64_t terms = smaller(IMAGE_BYTES / VEC_BYTES / plan.vectors, MAX_TERMS);
    plan.batch_size = clamped(terms / plan.corners, 1, convolution->pairs.count);
    int64_t batches = pieces_of(convolution->pairs.count, plan.batch_size), mark = o3l_mark(call);
    int64_t cell_vectors = plan.vectors * convolution->out_channels;
    plan.packed = o3l_scratch(call, convolution->cell_count * cell_vectors, sizeof(vec));
    plan.batches = o3l_scratch_zeroed(call, call->worker_count, sizeof *plan.batches);
    plan.sums = o3l_scratch_zeroed(call, batches, sizeof *plan.sums);
    if (!plan.packed || !plan.batches || !plan.sums ||
        o3l_parallel_for(call, convolution->cell_count,
                         pieces_of(VALUES_PER_TASK, cell_vectors * LANES), pack_cells, &plan) ||
        o3l_parallel_for(call, convolution->pairs.count, plan.batch_size, run_batch, &plan))
        return O3L_FAILED;
    for (int64_t i = 0; i < batches; i++)
        for (int axis = 0; axis < 3; axis++) {
            gradients->extent_sums[axis] += plan.sums[i][axis];
            gradients->offset_sums[axis] += plan.sums[i][3 + axis];
        }
    o3l_release(call, mark);
    return O3L_OK;
}
