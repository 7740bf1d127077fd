/* The matrix block gives |p|^2 + |q|^2 - 2 p.q for all pairs, with both sides centred near the
 * queries. Less a bound on its rounding error, that is a lower bound on the distance that
 * differences would give. Each query lists a few more than k points by that bound, and ranks those
 * by differences. If the last bound is beyond the k-th distance, no other point can belong. If not,
 * as among ties, a second pass ranks every point whose bound is within that distance.
 *
 * The error: with u the unit roundoff, D the axes and S = |p|^2 + |q|^2 after centring, the
 * centring moves a squared distance by at most 4uS, the norms by DuS, the product by DuS and the
 * last sums by 8uS. The sum of squared differences, which is at most 2S, is off by 2(D + 2)uS. That
 * is (4D + 16)uS to first order, with or without fused products. A further term covers underflow.
 */
#include "exhaustive.h"

#include <float.h>

#include "core/matrix/matrix_block.h"
#include "core/matrix/panels.h"
#include "core/tree/best_lists.h"
#include "methods.h"
#include "nearest_rows.h"

enum {
    WIDTH = MAX_BLOCK_WIDTH,
    HEIGHT = 6,        /* full_height(WIDTH) */
    TILE = 8 * HEIGHT, /* points */
    QUERIES_PER_TASK = 64,
    PILE_SLOTS = 64
};

#if REAL_BYTES == 4
#define LEAST_NORMAL FLT_MIN
#define LARGEST_NORM (FLT_MAX / 16)
#else
#define LEAST_NORMAL DBL_MIN
#define LARGEST_NORM (DBL_MAX / 16)
#endif

/* One vector of queries. */
struct query_lanes {
    struct best_lists lists;
    vec norms; /* As centre_rows gives them. NaN in a lane that takes no part. */
    const real *rows[LANES];
    lane_set lanes;
};

/* A point that may be one of many equal ones. */
struct pile {
    const real *row;
    real norm;
    int32_t count;
};

/* Some queries of one item. */
struct block_search {
    o3l_call *call;
    const struct search *search;
    const struct search_output *output;
    int64_t dims, first_point, point_count, first_query, vector_count, work;
    real shrink, underflow; /* A norm times the first, less the second, has its error taken off. */
    real *centre, *tile;
    int64_t tile_stride;
    vec *panels; /* The centred queries, times -2. */
    struct query_lanes *queries;
    uintptr_t ahead; /* The next address to prefetch, which may be past the points. */
    int64_t lines_per_step;
    bool is_second_pass;
};

/* Centres up to LANES rows, and gives for each a lower bound on its share of a distance: NaN if it
 * is missing or not finite, and -inf if its products could overflow. Such rows are set to zero. */
static vec centre_rows(const struct block_search *block, const real *rows, int64_t count, real *to)
{
    int64_t dims = block->dims, stride = block->tile_stride, whole = dims / LANES * LANES;
    const real *centre = block->centre;
    vec sums[LANES], norms = {0};
    for (int64_t i = 0; i < LANES; i++) {
        const real *row = rows + smaller(i, count - 1) * dims;
        vec sum = {0};
        for (int64_t axis = 0; axis < dims; axis += LANES) {
            vec centred = (axis < whole ? load(row + axis) : load_first(row + axis, dims - whole)) -
                          load(centre + axis);
            store(to + i * stride + axis, centred);
            sum = multiply_add(centred, centred, sum);
        }
        sums[i] = sum;
    }
    transpose(sums);
    UNROLLED_FOR (int i = 0; i < LANES; i++)
        norms += sums[i];
    lane_set unusable =
        ALL_LANES & ~(lanes_at_most(norms, splat(LARGEST_NORM)) & lanes_below(count));
    norms = norms * block->shrink - block->underflow;
    for (; unusable; unusable &= unusable - 1) {
        int64_t i = __builtin_ctz(unusable);
        memset(to + i * stride, 0, (size_t)dims * sizeof(real));
        norms[i] = i < count && is_finite_row(rows + i * dims, dims) ? -INFINITY : NAN;
    }
    return norms;
}

/* The median of three queries, which one stray query does not move. */
static void choose_centre(struct block_search *block, const real *queries, int64_t count)
{
    int64_t dims = block->dims;
    memset(block->centre, 0, (size_t)block->tile_stride * sizeof(real));
    for (int64_t axis = 0; axis < dims; axis++) {
        real a = queries[axis], b = queries[count / 2 * dims + axis],
             c = queries[(count - 1) * dims + axis];
        real low = a < b ? a : b, high = a < b ? b : a,
             median = c < low    ? low
                      : c > high ? high
                                 : c;
        block->centre[axis] = isfinite(median) ? median : isfinite(a) ? a : isfinite(b) ? b : 0;
    }
}

static void pack_queries(struct block_search *block, int64_t count)
{
    int64_t dims = block->dims;
    const real *rows =
        (const real *)block->search->layout.queries.values + block->first_query * dims;
    choose_centre(block, rows, count);
    for (int64_t v = 0; v < block->vector_count; v++) {
        struct query_lanes *queries = &block->queries[v];
        queries->norms =
            centre_rows(block, rows + v * LANES * dims, count - v * LANES, block->tile);
        for (int64_t lane = 0; lane < LANES; lane++) {
            queries->rows[lane] = rows + smaller(v * LANES + lane, count - 1) * dims;
            for (int64_t axis = 0; axis < dims; axis++)
                block->tile[lane * block->tile_stride + axis] *= -2;
        }
        queries->lanes = lanes_at_most(queries->norms, splat(INFINITY));
        vec *panel = block->panels + v / WIDTH * WIDTH * dims + v % WIDTH;
        int64_t width = smaller(block->vector_count - v / WIDTH * WIDTH, WIDTH);
        for (int64_t axis = 0; axis < dims; axis += LANES)
            pack_square(panel + axis * width, width, block->tile + axis, block->tile_stride,
                        smaller(dims - axis, LANES), LANES);
    }
}

/* Between two rows in each lane. It sums the axes in the order of wide.h. */
static vec exact_distances(const real *const *a, const real *const *b, int64_t dims)
{
    vec sum = {0};
    for (int64_t axis = 0; axis < dims; axis += LANES) {
        vec squares[LANES];
        int64_t count = smaller(dims - axis, LANES);
        UNROLLED_FOR (int lane = 0; lane < LANES; lane++) {
            vec step = load_first(a[lane] + axis, count) - load_first(b[lane] + axis, count);
            squares[lane] = step * step;
        }
        transpose(squares);
        UNROLLED_FOR (int i = 0; i < LANES; i++)
            sum += squares[i];
    }
    return minimum(sum, splat(INFINITY));
}

static const real *point_row(const struct block_search *block, int64_t point)
{
    return (const real *)block->search->layout.points.values + point * block->dims;
}

/* `partial` has the bounds of HEIGHT points from `first` on, without the share of the queries. */
static void offer_points(struct block_search *block, struct query_lanes *queries,
                         const vec *partial, int64_t first)
{
    struct best_lists *lists = &queries->lists;
    vec threshold = lists->bounds.distances - queries->norms;
    int pending = lists->pending;
    for (int i = 0; i < HEIGHT; i++) {
        bool is_wanted = lanes_at_most(partial[i], threshold) != 0;
        vec distances = maximum(partial[i] + queries->norms, splat(0));
        if (block->is_second_pass && is_wanted) {
            const real *rows[LANES];
            for (int lane = 0; lane < LANES; lane++)
                rows[lane] = point_row(block, first + i);
            distances = exact_distances(queries->rows, rows, block->dims);
            block->work += block->dims;
        }
        lists->pending_distances[pending] = distances;
        lists->pending_indices[pending] = (uint64_t)(first + i);
        pending += is_wanted;
    }
    lists->pending = pending;
    merge_if_due(lists);
}

ALWAYS_INLINE void compare_tile(int width, struct block_search *block, int64_t first_vector,
                                const real *norms, int64_t first_point, int64_t count)
{
    struct query_lanes *queries = block->queries + first_vector;
    for (int64_t first = 0; first < count; first += HEIGHT) {
        const real *left[HEIGHT];
        UNROLLED_FOR (int r = 0; r < HEIGHT; r++)
            left[r] = block->tile + (first + r) * block->tile_stride;
        /* The rows of the next tile, a share at a time. */
        for (int64_t lines = block->lines_per_step; lines > 0; lines--, block->ahead += 64)
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            __builtin_prefetch((const void *)block->ahead, 0, 2);
        vec sums[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH], partial[WIDTH][HEIGHT];
        multiply_block(BY_ROWS, HEIGHT, width, left, 0, block->dims,
                       block->panels + first_vector * block->dims, sums);
        unsigned wanted = 0;
        UNROLLED_FOR (int v = 0; v < width; v++) {
            vec least = splat(INFINITY);
            UNROLLED_FOR (int r = 0; r < HEIGHT; r++)
                least = minimum(sums[r][v] += norms[first + r], least);
            wanted |= (unsigned)(lanes_at_most(least, queries[v].lists.bounds.distances -
                                                          queries[v].norms) != 0)
                      << v;
        }
        if (!wanted)
            continue;
        UNROLLED_FOR (int v = 0; v < width; v++)
            UNROLLED_FOR (int r = 0; r < HEIGHT; r++)
                partial[v][r] = sums[r][v];
        for (; wanted; wanted &= wanted - 1)
            offer_points(block, &queries[__builtin_ctz(wanted)], partial[__builtin_ctz(wanted)],
                         first_point + first);
    }
}

/* Whether k equal points came before, so that this one is nobody's neighbour. */
ALWAYS_INLINE bool is_surplus(const struct block_search *block, struct pile *piles, const real *row,
                              real norm)
{
    lane_uint bits;
    memcpy(&bits, &norm, sizeof bits);
    struct pile *pile = &piles[bits % (PILE_SLOTS - 3)];
    if (pile->norm == norm && pile->row &&
        memcmp(pile->row, row, (size_t)block->dims * sizeof(real)) == 0)
        return ++pile->count > block->search->request.k;
    if (pile->count < 3)
        *pile = (struct pile){row, norm, 1};
    return false;
}

static int compare_all(struct block_search *block)
{
    struct pile piles[PILE_SLOTS] = {0};
    int64_t end = block->first_point + block->point_count;
    block->lines_per_step =
        pieces_of(HEIGHT * block->dims * REAL_BYTES, 64 * pieces_of(block->vector_count, WIDTH));
    for (int64_t first = block->first_point; first < end; first += TILE) {
        int64_t count = smaller(end - first, TILE);
        real norms[TILE];
        block->ahead = (uintptr_t)point_row(block, first + count);
        for (int64_t i = 0; i < count; i += LANES)
            store(norms + i, centre_rows(block, point_row(block, first + i), count - i,
                                         block->tile + i * block->tile_stride));
        for (int64_t i = 0; i < TILE; i++)
            if (i >= count || is_surplus(block, piles, point_row(block, first + i), norms[i]))
                norms[i] = NAN;
        for (int64_t v = 0; v < block->vector_count; v += WIDTH) {
            int64_t width = smaller(block->vector_count - v, WIDTH);
            lane_set lanes = 0;
            for (int64_t i = v; i < v + width; i++)
                lanes |= block->queries[i].lanes;
            if (lanes)
                WITH_CONSTANT_WIDTH(width, compare_tile, block, v, norms, first, count);
            if (o3l_poll_after(block->call, &block->work, count * block->dims) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return O3L_OK;
}

/* An insertion sort by distance and index in each lane, for lists that are nearly sorted. */
static void sort_lists(vec *distances, ivec *indices, int count)
{
    for (int next = 1; next < count; next++)
        for (int i = next; i > 0; i--) {
            vec a = distances[i - 1], b = distances[i];
            ivec swap = (a > b) | ((a == b) & above(indices[i - 1], indices[i]));
            if (!any_lane(swap))
                break;
            ivec change = swap & (indices[i - 1] ^ indices[i]);
            distances[i - 1] = minimum(a, b);
            distances[i] = maximum(a, b);
            indices[i - 1] ^= change;
            indices[i] ^= change;
        }
}

/* Replaces the listed bounds by distances. Gives the lanes for which that may not be all. */
static lane_set rank_listed(const struct block_search *block, const struct query_lanes *queries,
                            vec limits, vec *distances, ivec *indices)
{
    int count = queries->lists.k;
    vec last_bound = distances[count - 1];
    for (int i = 0; i < count; i++) {
        ivec is_listed = (distances[i] <= limits) & (distances[i] < INFINITY);
        const real *rows[LANES];
        for (int lane = 0; lane < LANES; lane++)
            rows[lane] = is_listed[lane] ? point_row(block, indices[i][lane]) : queries->rows[lane];
        distances[i] =
            choose(is_listed, exact_distances(queries->rows, rows, block->dims), splat(INFINITY));
        indices[i] |= ~is_listed & NO_INDEX;
    }
    sort_lists(distances, indices, count);
    vec needed = minimum(distances[block->search->request.k - 1], limits);
    return queries->lanes & lanes_of((last_bound <= needed) & (last_bound < INFINITY));
}

static void write_rows(const struct block_search *block, int64_t first, lane_set lanes,
                       lane_set finite, vec limits, vec *distances, ivec *indices)
{
    const struct search *search = block->search;
    const struct search_output *output = block->output;
    vec missing =
        choose(mask_of(output->marks_missing ? finite : ALL_LANES), splat(INFINITY), splat(NAN));
    for (int64_t i = 0; i < search->request.k; i++) {
        ivec is_found = mask_of(finite) & (distances[i] <= limits) & (indices[i] != NO_INDEX);
        distances[i] =
            choose(is_found, search->request.take_roots ? square_root(distances[i]) : distances[i],
                   missing);
        indices[i] |= ~is_found;
    }
    for (; lanes; lanes &= lanes - 1) {
        int64_t lane = __builtin_ctz(lanes), query = first + lane;
        struct row_place place = place_of_row(output, search->request.k, query);
        write_row(output, place.start,
                  (struct row){query, place.length, LANES, (real *)distances + lane,
                               (lane_int *)indices + lane});
    }
}

static int search_block(struct block_search *block, int64_t count)
{
    const struct search *search = block->search;
    /* The error grows with the axes, and so does the number of points that it leaves in doubt. */
    int listed = (int)smaller(search->request.k + 3 + block->dims / 128, MOST_K_IN_LANES);
    vec limits = splat(limit_of_radius(search));
    vec distances[MOST_K_IN_LANES];
    ivec indices[MOST_K_IN_LANES];
    block->vector_count = pieces_of(count, LANES);
    block->is_second_pass = false;
    pack_queries(block, count);
    for (int64_t v = 0; v < block->vector_count; v++)
        VARIANT(lists_start)(&block->queries[v].lists, listed, limits, ALL_LANES);
    if (compare_all(block) != O3L_OK)
        return O3L_FAILED;

    for (int64_t v = 0; v < block->vector_count; v++) {
        struct query_lanes *queries = &block->queries[v];
        VARIANT(lists_finish)(&queries->lists, distances, indices);
        lane_set doubtful = rank_listed(block, queries, limits, distances, indices);
        VARIANT(lists_start)(&queries->lists, (int)search->request.k,
                             minimum(distances[search->request.k - 1], limits), ALL_LANES);
        write_rows(block, block->first_query + v * LANES, lanes_below(count - v * LANES),
                   queries->lanes, limits, distances, indices);
        queries->lanes = doubtful;
        queries->norms = choose(mask_of(doubtful), queries->norms, splat(NAN));
        block->is_second_pass |= doubtful != 0;
        if (o3l_poll_after(block->call, &block->work, listed * block->dims) != O3L_OK)
            return O3L_FAILED;
    }
    if (!block->is_second_pass)
        return O3L_OK;
    if (compare_all(block) != O3L_OK)
        return O3L_FAILED;
    for (int64_t v = 0; v < block->vector_count; v++) {
        struct query_lanes *queries = &block->queries[v];
        VARIANT(lists_finish)(&queries->lists, distances, indices);
        write_rows(block, block->first_query + v * LANES, queries->lanes, queries->lanes,
                   queries->lists.limits, distances, indices);
    }
    return O3L_OK;
}

struct exhaustive_search {
    const struct search *search;
    const struct search_output *output;
};

static int search_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct exhaustive_search *job = context;
    const struct search *search = job->search;
    int64_t mark = o3l_mark(call), dims = search->layout.dims,
            vectors = pieces_of(end - begin, LANES);
    /* An odd number of vectors keeps the rows of the tile out of each other's cache sets. */
    int64_t stride = (pieces_of(dims, LANES) | 1) * LANES;
    real terms = (real)(4 * dims + 32);
    struct block_search block = {.call = call,
                                 .search = search,
                                 .output = job->output,
                                 .dims = dims,
                                 .shrink = 1 - terms * UNIT_ROUNDOFF * (real)1.0625,
                                 .underflow = terms * LEAST_NORMAL,
                                 .centre = o3l_scratch(call, stride, sizeof(real)),
                                 .tile = o3l_scratch(call, TILE * stride, sizeof(real)),
                                 .tile_stride = stride,
                                 .panels = o3l_scratch(call, vectors * dims, sizeof(vec)),
                                 .queries = o3l_scratch(call, vectors, sizeof(struct query_lanes))};
    if (!block.centre || !block.tile || !block.panels || !block.queries)
        return O3L_FAILED;
    memset(block.tile, 0, (size_t)(TILE * stride) * sizeof(real));
    const int64_t *splits = search->layout.queries.splits;
    for (int64_t item = o3l_row_of(splits, search->layout.item_count, begin); splits[item] < end;
         item++) {
        block.first_query = larger(begin, splits[item]);
        block.first_point = search->layout.points.splits[item];
        block.point_count = search->layout.points.splits[item + 1] - block.first_point;
        int64_t count = smaller(end, splits[item + 1]) - block.first_query;
        if (count && search_block(&block, count) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

int VARIANT(find_exhaustively)(o3l_call *call, const struct search *search,
                               const struct search_output *output)
{
    /* Each task centres all points, so larger ones save work. */
    int64_t count = search->layout.queries.count;
    int64_t grain = (int64_t)QUERIES_PER_TASK * (count < 1024 ? 1 : count < 32768 ? 2 : 4);
    return o3l_parallel_for(call, count, grain, search_piece,
                            &(struct exhaustive_search){search, output});
}
