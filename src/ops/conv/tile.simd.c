#include "tile.h"

#include "bins.h"

enum {
    TILE_BYTES = 256 << 10,   /* of sums or of bins: a share of the L2 cache */
    MAX_TILE_BYTES = 2 << 20, /* when reading a large filter must be spread over more terms */
    TERMS_PER_MATRIX = 32,    /* enough to amortise reading a matrix */
    MIN_SLOTS = 256,
    MAX_SLOTS = 1024,
    MAX_TERMS = 8192,
    TERM_COST = 24,          /* of making and placing one, in vector multiply-adds */
    COST_PER_TASK = 1 << 21, /* in the same unit */
};

/* Chooses between a term for each cell that a row touches, and one for the whole filter. Returns
 * about how many terms there will be. */
static double plan_bins(struct tiling *tiling)
{
    const struct convolution *convolution = tiling->convolution;
    const struct pairs *pairs = &convolution->pairs;
    int64_t cells = convolution->cell_count, corners = corner_count(convolution->geometry);
    double rows = (double)smaller(pairs->row_count, pairs->count);
    /* Points lie on surfaces, so even a full row misses many cells. */
    double touched = fmin((double)(pairs->count * corners) / rows, (double)cells * 0.6);
    double cell_cost = (double)(tiling->depth * pieces_of(convolution->out_channels, LANES));
    tiling->whole_filter = (double)cells * cell_cost < touched * (cell_cost + TERM_COST) &&
                           cells * tiling->depth * REAL_BYTES <= TILE_BYTES / TERMS_PER_MATRIX;
    if (tiling->whole_filter) {
        tiling->matrix_count = 1;
        tiling->depth *= cells;
    }
    /* An odd stride spreads long terms over the sets of the cache. */
    tiling->bin_stride =
        pieces_of(tiling->depth, LANES) * LANES | (tiling->whole_filter ? MOST_LANES : 0);
    int64_t bytes = tiling->bin_stride * REAL_BYTES;
    int64_t amortising_terms =
        smaller(TERMS_PER_MATRIX * tiling->matrix_count, MAX_TILE_BYTES / bytes);
    int64_t wanted = smaller(larger(TILE_BYTES / bytes, amortising_terms), MAX_TERMS);
    int64_t in_one_slot = smaller(tiling->matrix_count, corners * PAIRS_PER_SLOT);
    tiling->max_terms = smaller(larger(wanted, in_one_slot), pairs->count * corners);
    return tiling->whole_filter ? rows : rows * touched;
}

int VARIANT(plan_tiles)(o3l_call *call, const struct convolution *convolution, int64_t slot_bytes,
                        struct tiling *tiling)
{
    const struct pairs *pairs = &convolution->pairs;
    int64_t bytes = larger(slot_bytes, 1);
    int64_t slots = smaller(larger(TILE_BYTES / bytes, MIN_SLOTS), MAX_TILE_BYTES / bytes + 1);
    *tiling = (struct tiling){
        .convolution = convolution,
        .matrix_count = convolution->cell_count,
        .depth = convolution->in_channels,
        .max_slots =
            smaller(smaller(slots, MAX_SLOTS), pairs->row_count + pairs->count / PAIRS_PER_SLOT),
        .max_terms = smaller(MAX_TERMS, pairs->count),
        .tiles = (struct tile **)o3l_scratch(call, call->worker_count, sizeof(struct tile *)),
    };
    if (!tiling->tiles)
        return O3L_FAILED;
    for (int worker = 0; worker < call->worker_count; worker++)
        tiling->tiles[worker] = NULL;

    double terms = convolution->geometry ? plan_bins(tiling) : (double)pairs->count;
    double terms_per_unit = terms / (double)work_of(pairs);
    int64_t vectors = pieces_of(convolution->out_channels, LANES);
    double cost_per_unit = TERM_COST + terms_per_unit * (double)(tiling->depth * vectors);
    int64_t amortising_terms = smaller(TERMS_PER_MATRIX * tiling->matrix_count, tiling->max_terms);
    double work =
        fmax(COST_PER_TASK / cost_per_unit, 2 * (double)amortising_terms / terms_per_unit);
    tiling->work_per_task = (int64_t)fmin(work + 1, (double)work_of(pairs));
    return O3L_OK;
}

static bool make_bins(o3l_call *call, struct tile *tile)
{
    const struct tiling *tiling = tile->tiling;
    int64_t cells = tiling->convolution->cell_count;
    tile->window = o3l_scratch(call, 1, sizeof *tile->window);
    tile->bins = o3l_scratch(call, tiling->max_terms * tiling->bin_stride + LANES, REAL_BYTES);
    tile->grid =
        o3l_scratch_zeroed(call, cells, grid_stride(tiling->convolution->in_channels) * REAL_BYTES);
    tile->marks = o3l_scratch_zeroed(call, cells, sizeof *tile->marks);
    return tile->window && tile->bins && tile->grid && tile->marks;
}

static struct tile *make_tile(o3l_call *call, const struct tiling *tiling)
{
    int64_t terms = tiling->max_terms, groups = smaller(tiling->matrix_count, terms);
    struct tile *tile = o3l_scratch(call, 1, sizeof *tile);
    if (!tile)
        return NULL;
    *tile = (struct tile){
        .tiling = tiling,
        .slots = o3l_scratch(call, tiling->max_slots, sizeof *tile->slots),
        .groups = o3l_scratch(call, groups, sizeof *tile->groups),
        .terms = o3l_scratch(call, terms + SPARE_TERMS, sizeof *tile->terms),
        .term_matrices = o3l_scratch(call, terms + 1, sizeof(int32_t)),
        .term_slots = o3l_scratch(call, terms + FILL_STEP, sizeof(int32_t)),
        .matrix_counts =
            o3l_scratch_zeroed(call, tiling->matrix_count, sizeof *tile->matrix_counts),
    };
    bool made = tile->slots && tile->groups && tile->terms && tile->term_matrices &&
                tile->term_slots && tile->matrix_counts;
    if (!made || (tiling->convolution->geometry && !make_bins(call, tile)))
        return NULL;
    return tile;
}

struct tile *VARIANT(start_tiles)(o3l_call *call, const struct tiling *tiling,
                                  struct pair_range range)
{
    struct tile *tile = tiling->tiles[call->worker];
    if (!tile && !(tile = tiling->tiles[call->worker] = make_tile(call, tiling)))
        return NULL;
    tile->rest = range;
    tile->inside_row = false;
    if (tile->window)
        tile->window->end = 0;
    return tile;
}

/* Lists the cells that the pairs touch, and returns how many. Many pairs share their lowest corner,
 * so those are made distinct first. No branch depends on the cells. */
ALWAYS_INLINE int32_t list_many_cells(struct tile *tile, const struct binning *binning, int corners,
                                      int32_t *cells)
{
    int32_t lowest[PAIRS_PER_SLOT + 1], distinct = 0, count = 0;
    uint32_t mark = ++tile->last_mark; /* There are fewer than 2^32 slots. */
    struct marks *marks = tile->marks;
    for (int64_t pair = binning->begin; pair < binning->end; pair++) {
        int32_t cell = lowest[distinct] =
            (int32_t)binning->window->lowest_cell[pair - binning->window->begin];
        distinct += marks[cell].as_lowest != mark;
        marks[cell].as_lowest = mark;
    }
    UNROLLED_FOR (int corner = 0; corner < corners; corner++)
        for (int32_t i = 0; i < distinct; i++) {
            // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): it grows by 0 or 1
            int32_t cell = cells[count] = lowest[i] + (int32_t)corner_step(binning, corner);
            count += marks[cell].as_corner != mark;
            marks[cell].as_corner = mark;
        }
    return count;
}

/* The same for a filter whose cells fit the bits of a word. */
ALWAYS_INLINE int32_t list_few_cells(const struct binning *binning, int corners, int32_t *cells)
{
    uint64_t touched = 0;
    for (int64_t pair = binning->begin; pair < binning->end; pair++)
        touched |= (uint64_t)1 << binning->window->lowest_cell[pair - binning->window->begin];
    if (corners > 1) {
        touched |= touched << binning->x;
        touched |= touched << binning->y;
        touched |= touched << binning->z;
    }
    int32_t count = 0;
    for (; touched; touched &= touched - 1)
        cells[count++] = __builtin_ctzll(touched);
    return count;
}

/* Makes the terms of a slot from number `first` on, and returns how many. */
ALWAYS_INLINE int32_t add_bins(struct tile *tile, struct pair_range slot, int32_t first,
                               int corners)
{
    const struct tiling *tiling = tile->tiling;
    const struct convolution *convolution = tiling->convolution;
    if (slot.end_pair > tile->window->end)
        VARIANT(weigh_pairs)(convolution, slot.row, slot.pair, slot.end_pair, tile->window);
    const struct binning binning = {.pairs = convolution->pairs,
                                    .window = tile->window,
                                    .features = convolution->features,
                                    .grid = tile->grid,
                                    .channels = convolution->in_channels,
                                    .begin = slot.pair,
                                    .end = slot.end_pair,
                                    .x = corner_offset(convolution->geometry, 1),
                                    .y = corner_offset(convolution->geometry, 2),
                                    .z = corner_offset(convolution->geometry, 4)};
    fill_grid(&binning, corners);
    real *bins = tile->bins + first * tiling->bin_stride;
    int32_t *matrices = tile->term_matrices + first;
    if (tiling->whole_filter) {
        move_bins(&binning, NULL, convolution->cell_count, bins, binning.channels);
        *matrices = 0;
        return 1;
    }
    int32_t count = convolution->cell_count <= 64
                        ? list_few_cells(&binning, corners, matrices)
                        : list_many_cells(tile, &binning, corners, matrices);
    move_bins(&binning, matrices, count, bins, tiling->bin_stride);
    return count;
}

/* Fills slots while their terms are sure to fit. `corners` is 0 for a sparse convolution. */
ALWAYS_INLINE void fill_slots(struct tile *tile, int corners)
{
    const struct tiling tiling = *tile->tiling;
    const struct pairs pairs = tiling.convolution->pairs;
    const struct pair_range rest = tile->rest;
    int64_t row = rest.row, pair = rest.pair;
    int32_t slot = 0, terms = 0, *term_slots = tile->term_slots;
    struct slot *slots = tile->slots;
    bool is_first = !tile->inside_row;
    for (; row < rest.end_row && slot < tiling.max_slots; slot++) {
        int64_t left = larger(smaller(split_at(&pairs, row + 1), rest.end_pair) - pair, 0);
        int64_t count = smaller(left, PAIRS_PER_SLOT);
        int64_t added = corners ? smaller(count * corners, tiling.matrix_count) : count;
        if (terms + added > tiling.max_terms)
            break;
        if (corners && count)
            added = add_bins(tile, (struct pair_range){pair, pair + count, row, row + 1}, terms,
                             corners);
        fill_padded(term_slots + terms, added, slot);
        terms += (int32_t)added;
        pair += count;
        slots[slot] = (struct slot){(int32_t)row, is_first, true};
        is_first = true;
        if (__builtin_expect(count < left, 0))
            is_first = slots[slot].is_last = false;
        else
            row++;
    }
    tile->rest.row = row;
    tile->rest.pair = pair;
    tile->inside_row = !is_first;
    tile->slot_count = slot;
    tile->term_count = terms;
}

/* A counting sort that visits only the matrices in use, and leaves their counters at zero. */
static void group_terms(struct tile *tile, int64_t first_pair)
{
    const struct convolution convolution = *tile->tiling->convolution;
    const real *features = convolution.features, *scales = convolution.pairs.scales;
    struct group *groups = tile->groups;
    struct term *terms = tile->terms;
    int32_t *matrices = tile->term_matrices, *slots = tile->term_slots;
    int32_t *places = tile->matrix_counts, group_count = 0, count = tile->term_count;
    for (int32_t i = 0; !convolution.geometry && i < count; i++)
        matrices[i] = cell_at(&convolution.pairs, first_pair + i, convolution.cell_count);
    for (int32_t i = 0; i < count; i++)
        if (__builtin_expect(!places[matrices[i]]++, 0))
            groups[group_count++].matrix = matrices[i];
    for (int32_t i = 0, place = 0; i < group_count; i++) {
        groups[i].begin = place;
        groups[i].end = place += places[groups[i].matrix];
        places[groups[i].matrix] = groups[i].begin;
    }
    if (convolution.geometry)
        for (int64_t i = 0, stride = tile->tiling->bin_stride; i < count; i++)
            terms[places[matrices[i]]++] = (struct term){tile->bins + i * stride, 1, slots[i]};
    else
        for (int64_t i = 0, pair = first_pair; i < count; i++, pair++)
            terms[places[matrices[i]]++] = (struct term){
                features + source_at(&convolution.pairs, pair) * convolution.in_channels,
                scales ? scales[pair] : 1, slots[i]};
    for (int32_t i = 0; i < group_count; i++)
        places[groups[i].matrix] = 0;
    for (int32_t i = 0; i < SPARE_TERMS; i++)
        terms[count + i] = (struct term){features, 0, 0};
    tile->group_count = group_count;
}

bool VARIANT(next_tile)(struct tile *tile)
{
    const struct geometry *geometry = tile->tiling->convolution->geometry;
    int64_t first_pair = tile->rest.pair;
    if (!geometry)
        fill_slots(tile, 0);
    else if (corner_count(geometry) == 1)
        fill_slots(tile, 1);
    else
        fill_slots(tile, CORNERS);
    group_terms(tile, first_pair);
    tile->products_since_poll +=
        (tile->rest.pair - first_pair) * tile->tiling->convolution->in_channels * CORNERS +
        (int64_t)tile->slot_count * TERM_COST;
    return tile->slot_count > 0;
}
