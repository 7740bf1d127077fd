/* The matrix block gives |p|^2 + |q|^2 - 2 p.q for all pairs, with both sides centred near the
 * queries. Less a bound on its rounding error, that is a lower bound on the distance that
 * differences would give. Each query lists a few more than k points by that bound, and ranks those
 * by differences. If the last bound is beyond the k-th distance, no other point can belong. If not,
 * as among ties, a second pass ranks every point whose bound is within that distance.
 *
 * The error: with u the unit roundoff, D the axes and S = |p|^2 + |q|^2 after centring, the
 * centring moves a squared distance by at most 4uS, the norms by DuS, the product, which
 * starts from one norm, by 2DuS and the
 * last sums by 8uS. The sum of squared differences, which is at most 2S, is off by 2(D + 2)uS. That
 * is (5D + 16)uS to first order, with or without fused products. A further term covers underflow.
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
    FEW_DIMS = 32, /* Up to here, centring a point costs much beside its products. */
    PILE_SLOTS = 64,
    SAMPLES = MOST_LANES
};

#define MOST_BLUR ((real)0.02)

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
    vec norms;   /* As centre_rows gives them. NaN in a lane that takes no part. */
    vec ceiling; /* For k = 1, no less than the distance of some point that was offered. */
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
    int64_t dims, first_point, point_count, vector_count, work;
    const real *query_rows;
    const lane_int *query_numbers; /* of those rows, or NULL if they count up from first_query */
    int64_t first_query;
    real shrink, underflow; /* A norm times the first, less the second, has its error taken off. */
    real *centre, *tile;
    int64_t tile_stride;
    vec *panels; /* The centred queries, times -2. */
    struct query_lanes *queries;
    bool is_second_pass;
    bool has_huge_rows; /* whose bounds say nothing */
    int64_t offers;     /* in this tile */
};

/* Centres up to LANES rows, and gives for each a lower bound on its share of a distance: NaN if it
 * is missing or not finite, and -inf if its products could overflow. Such rows are set to zero. */
static vec centre_rows(struct block_search *block, const real *rows, int64_t count, real *to)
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
        ALL_LANES & ~(lanes_at_most(norms, splat(LARGEST_NORM)) & lanes_below(larger(count, 0)));
    norms = norms * block->shrink - block->underflow;
    for (; unusable; unusable &= unusable - 1) {
        int64_t i = __builtin_ctz(unusable);
        memset(to + i * stride, 0, (size_t)dims * sizeof(real));
        norms[i] = i < count && is_finite_row(rows + i * dims, dims) ? -INFINITY : NAN;
        block->has_huge_rows |= norms[i] < 0;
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
    const real *rows = block->query_rows;
    choose_centre(block, rows, count);
    for (int64_t v = 0; v * LANES < count; v++) {
        struct query_lanes *queries = &block->queries[v];
        queries->norms =
            centre_rows(block, rows + v * LANES * dims, count - v * LANES, block->tile);
        for (int64_t lane = 0; lane < LANES; lane++) {
            queries->rows[lane] = rows + smaller(v * LANES + lane, count - 1) * dims;
            for (int64_t axis = 0; axis < dims; axis++)
                block->tile[lane * block->tile_stride + axis] *= -2;
        }
        queries->ceiling = splat(INFINITY);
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

/* A point is wanted if its bound, without the share of the queries, is at most this. */
ALWAYS_INLINE vec threshold_of(const struct query_lanes *queries)
{
    return minimum(queries->ceiling, queries->lists.bounds.distances) - queries->norms;
}

/* A distance d exceeds its bound by at most twice the error. That grows with S, which is at most
 * 3 |q|^2 + 2d. */
ALWAYS_INLINE vec most_distances(const struct block_search *block, vec bounds, vec query_norms)
{
    real error = 2 * (1 - block->shrink);
    return bounds + error * (4 * bounds + 6 * absolute(query_norms)) + 8 * block->underflow;
}

/* `partial` has the bounds of HEIGHT points from `first` on, without the share of the queries. */
static void offer_points(struct block_search *block, struct query_lanes *queries,
                         const vec *partial, int64_t first)
{
    struct best_lists *lists = &queries->lists;
    vec threshold = threshold_of(queries);
    vec least = splat(INFINITY);
    UNROLLED_FOR (int i = 0; i < HEIGHT; i++)
        least = minimum(partial[i], least);
    if (!lanes_at_most(least, threshold))
        return;
    if (block->search->request.k == 1 && !block->has_huge_rows)
        queries->ceiling = minimum(
            most_distances(block, maximum(least + queries->norms, splat(0)), queries->norms),
            queries->ceiling);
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
    block->offers += pending - lists->pending;
    lists->pending = pending;
    merge_if_due(lists);
}

/* From row `first` of the tile on, finds the next HEIGHT rows of which some query wants one, and
 * gives their bounds without the share of the queries. It calls nothing, so all stays in registers.
 */
ALWAYS_INLINE int64_t next_wanted(int width, const struct block_search *block, int64_t first_vector,
                                  const real *norms, int64_t first, int64_t count,
                                  vec partial[WIDTH][HEIGHT])
{
    const struct query_lanes *queries = block->queries + first_vector;
    int64_t dims = block->dims, stride = block->tile_stride;
    const vec *panel = block->panels + first_vector * dims;
    vec thresholds[WIDTH];
    UNROLLED_FOR (int v = 0; v < width; v++)
        thresholds[v] = threshold_of(&queries[v]);
    for (const real *rows = block->tile + first * stride; first < count;
         first += HEIGHT, rows += HEIGHT * stride) {
        const real *left[HEIGHT];
        vec sums[MAX_BLOCK_HEIGHT][MAX_BLOCK_WIDTH];
        UNROLLED_FOR (int r = 0; r < HEIGHT; r++) {
            left[r] = rows + r * stride;
            UNROLLED_FOR (int v = 0; v < width; v++)
                sums[r][v] = splat(norms[first + r]);
        }
        int64_t step = 0;
        do
            multiply_step(BY_ROWS, HEIGHT, width, left, 0, step, LANES, panel, sums);
        while (++step < dims);
        ivec is_wanted = {0};
        UNROLLED_FOR (int v = 0; v < width; v++) {
            vec least = splat(INFINITY);
            UNROLLED_FOR (int r = 0; r < HEIGHT; r++)
                least = minimum(sums[r][v], least);
            is_wanted |= least <= thresholds[v];
        }
        if (__builtin_expect(any_lane(is_wanted), 0)) {
            UNROLLED_FOR (int v = 0; v < width; v++)
                UNROLLED_FOR (int r = 0; r < HEIGHT; r++)
                    partial[v][r] = sums[r][v];
            break;
        }
    }
    return first;
}

ALWAYS_INLINE void compare_tile(int width, struct block_search *block, int64_t first_vector,
                                const real *norms, int64_t first_point, int64_t count)
{
    vec partial[WIDTH][HEIGHT];
    for (int64_t first = 0;
         (first = next_wanted(width, block, first_vector, norms, first, count, partial)) < count;
         first += HEIGHT)
        for (int v = 0; v < width; v++)
            offer_points(block, &block->queries[first_vector + v], partial[v], first_point + first);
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
    bool has_piles = block->is_second_pass;
    block->offers = block->vector_count;
    int64_t end = block->first_point + block->point_count;
    int64_t lines_per_step =
        pieces_of(TILE * block->dims * REAL_BYTES, 64 * pieces_of(block->vector_count, WIDTH));
    for (int64_t first = block->first_point; first < end; first += TILE) {
        int64_t count = smaller(end - first, TILE);
        real norms[TILE];
        uintptr_t ahead = (uintptr_t)point_row(block, first + count); /* It may pass the points. */
        for (int64_t i = 0; i < count; i += LANES)
            store(norms + i, centre_rows(block, point_row(block, first + i), count - i,
                                         block->tile + i * block->tile_stride));
        for (int64_t i = count; i < TILE; i++)
            norms[i] = NAN;
        /* Piles are looked for only once many points have been wanted. */
        if (has_piles || block->offers >= block->vector_count)
            for (int64_t i = 0; i < count; i++)
                if (is_surplus(block, piles, point_row(block, first + i), norms[i])) {
                    norms[i] = NAN;
                    has_piles = true;
                }
        block->offers = 0;
        for (int64_t v = 0; v < block->vector_count; v += WIDTH) {
            int64_t width = smaller(block->vector_count - v, WIDTH);
            /* The rows of the next tile, a share at a time. */
            for (int64_t line = 0; line < lines_per_step; line++, ahead += 64)
                /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
                __builtin_prefetch((const void *)ahead, 0, 2);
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
        int64_t lane = __builtin_ctz(lanes), place_in_block = first + lane;
        int64_t query = block->query_numbers ? block->query_numbers[place_in_block]
                                             : block->first_query + place_in_block;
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
    block->is_second_pass = block->has_huge_rows = false;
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
        write_rows(block, v * LANES, lanes_below(larger(count - v * LANES, 0)), queries->lanes,
                   limits, distances, indices);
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
        write_rows(block, v * LANES, queries->lanes, queries->lanes, queries->lists.limits,
                   distances, indices);
    }
    return O3L_OK;
}

struct exhaustive_search {
    const struct search *search;
    const struct search_output *output;
    struct forest queries; /* only if they need ordering */
    struct span *leaves;
};

/* The bound on the error of a distance, as a share of the two norms. */
static real error_terms(int64_t dims)
{
    return (real)(5 * dims + 32);
}

static int start_block(struct block_search *block, o3l_call *call,
                       const struct exhaustive_search *job, int64_t most_queries)
{
    const struct search *search = job->search;
    int64_t dims = search->layout.dims, vectors = pieces_of(most_queries, LANES);
    /* An odd number of vectors keeps the rows of the tile out of each other's cache sets. */
    int64_t stride = (pieces_of(dims, LANES) | 1) * LANES;
    real terms = error_terms(dims);
    *block =
        (struct block_search){.call = call,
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
    if (!block->centre || !block->tile || !block->panels || !block->queries)
        return O3L_FAILED;
    memset(block->tile, 0, (size_t)(TILE * stride) * sizeof(real));
    return O3L_OK;
}

static void set_item(struct block_search *block, int64_t item)
{
    const int64_t *splits = block->search->layout.points.splits;
    block->first_point = splits[item];
    block->point_count = splits[item + 1] - splits[item];
}

static int search_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct exhaustive_search *job = context;
    const struct search_layout *layout = &job->search->layout;
    const int64_t *splits = layout->queries.splits;
    int64_t mark = o3l_mark(call);
    struct block_search block;
    if (start_block(&block, call, job, end - begin) != O3L_OK)
        return O3L_FAILED;
    for (int64_t item = o3l_row_of(splits, layout->item_count, begin); splits[item] < end; item++) {
        set_item(&block, item);
        block.first_query = larger(begin, splits[item]);
        block.query_rows = (const real *)layout->queries.values + block.first_query * layout->dims;
        int64_t count = smaller(end, splits[item + 1]) - block.first_query;
        if (count && search_block(&block, count) != O3L_OK)
            return O3L_FAILED;
    }
    o3l_release(call, mark);
    return O3L_OK;
}

static int search_leaf(o3l_call *call, void *context, int64_t number, int64_t end)
{
    (void)end;
    const struct exhaustive_search *job = context;
    const struct search_layout *layout = &job->search->layout;
    struct span leaf = job->leaves[number];
    int64_t mark = o3l_mark(call), dims = layout->dims;
    struct block_search block;
    real *rows = o3l_scratch(call, leaf.count * dims, sizeof(real));
    if (!rows || start_block(&block, call, job, leaf.count) != O3L_OK)
        return O3L_FAILED;
    set_item(&block, o3l_row_of(layout->queries.splits, layout->item_count, leaf.begin));
    block.query_rows = rows;
    block.query_numbers = job->queries.indices + leaf.begin;
    for (int64_t i = 0; i < leaf.count; i++)
        memcpy(rows + i * dims,
               (const real *)layout->queries.values + block.query_numbers[i] * dims,
               (size_t)dims * sizeof(real));
    if (search_block(&block, leaf.count) != O3L_OK)
        return O3L_FAILED;
    o3l_release(call, mark);
    return O3L_OK;
}

/* Whether the error of one centre for all would blur the distances between close queries, as when
 * they form groups that lie far apart. A sample tells. */
static bool needs_ordering(const struct search_layout *layout)
{
    const real *samples[SAMPLES];
    for (int64_t i = 0; i < SAMPLES; i++)
        samples[i] = (const real *)layout->queries.values +
                     i * layout->queries.count / SAMPLES * layout->dims;
    vec least = splat(INFINITY), most = splat(0);
    for (int a = 0; a < SAMPLES; a++)
        for (int b = a / LANES * LANES; b < SAMPLES; b += LANES) {
            const real *same[LANES];
            for (int lane = 0; lane < LANES; lane++)
                same[lane] = samples[a];
            vec distances = exact_distances(same, samples + b, layout->dims);
            least = minimum(choose(distances > 0, distances, least), least);
            most = maximum(choose(distances < INFINITY, distances, most), most);
        }
    return highest(most) * error_terms(layout->dims) * UNIT_ROUNDOFF > lowest(least) * MOST_BLUR;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static struct span *list_leaves(const struct node *node, int64_t dims, struct span *next)
{
    if (node->children)
        return list_leaves(second_child(node, dims), dims, list_leaves(node->children, dims, next));
    *next = (struct span){node->begin, node->count};
    return next + (node->count > 0);
}

/* Each leaf of a tree of the queries gets its own centre. */
static int search_by_leaves(o3l_call *call, struct exhaustive_search *job, int64_t leaf_size)
{
    const struct search_layout *layout = &job->search->layout;
    const int64_t *splits = layout->queries.splits;
    struct cloud cloud = {layout->queries.values, splits, layout->dims, layout->item_count};
    struct span *next = job->leaves = o3l_scratch(call, layout->queries.count + 1, sizeof *next);
    if (!next || VARIANT(forest_build)(call, &job->queries, cloud, leaf_size) != O3L_OK)
        return O3L_FAILED;
    for (int64_t item = 0; item < layout->item_count; item++) {
        const struct node *root = forest_root(&job->queries, item);
        next = list_leaves(root, layout->dims, next);
        for (int64_t missing = splits[item] + root->count; missing < splits[item + 1];
             missing += leaf_size)
            *next++ = (struct span){(int32_t)missing,
                                    (int32_t)smaller(splits[item + 1] - missing, leaf_size)};
    }
    return o3l_parallel_for(call, next - job->leaves, 1, search_leaf, job);
}

int VARIANT(find_exhaustively)(o3l_call *call, const struct search *search,
                               const struct search_output *output)
{
    struct exhaustive_search job = {.search = search, .output = output};
    /* Each task centres all points, so larger ones save work. */
    int64_t count = search->layout.queries.count;
    int64_t grain =
        (int64_t)QUERIES_PER_TASK * (count < 1024                                      ? 1
                                     : count < 32768 && search->layout.dims > FEW_DIMS ? 2
                                                                                       : 4);
    if (count >= QUERIES_PER_TASK && needs_ordering(&search->layout))
        return search_by_leaves(call, &job, 2 * grain);
    return o3l_parallel_for(call, count, grain, search_piece, &job);
}
