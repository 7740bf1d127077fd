/* The lowest indices in each ball. The head of a cloud is scanned in index order, which settles
 * small clouds and large balls. Rows that are still short search the rest through the tree, where a
 * node's lowest index rules it out as soon as enough lower ones are known. */
#include <stdatomic.h>

#include "core/neighbors/trees.h"
#include "sampling.h"

enum {
    /* Up to these sizes, scanning all of a cloud beats building a tree. */
    SCANNED_POINTS = 2048,
    SCANNED_CENTERS = 128,
    HEAD_POINTS_A_SAMPLE = 8,
    SCAN_TILE = 2048,
    SCAN_STEP = 4 * LANES,
    SCANNED_WORK_A_TASK = 1 << 20,
    CENTERS_A_TASK = 256,
    RANKED = 2 * LANES > 16 ? 2 * LANES : 16,
    WHOLE_NODE = 64
};

struct balls {
    const struct dense_search *dense;
    real limit;      /* the greatest squared distance that counts */
    int64_t head, k; /* k: the most that a row can find */
    int32_t *found;  /* so far, for each row */
    atomic_bool has_short_rows;
    struct trees trees;
};

static int32_t *row_of(const struct balls *balls, int64_t center)
{
    const struct search *search = &balls->dense->search;
    return (int32_t *)search->indices->data + center * search->k;
}

static void append(const struct balls *balls, int64_t center, const lane_int *restrict indices,
                   int64_t count, lane_int origin)
{
    int64_t found = balls->found[center];
    int32_t *restrict row = row_of(balls, center) + found;
    count = count < balls->k - found ? count : balls->k - found;
    for (int64_t i = 0; i < count; i++)
        row[i] = (int32_t)(indices[i] - origin);
    balls->found[center] = (int32_t)(found + count);
}

/* Points `first` to `first + count` of one item, for some of its centres. */
static void scan_tile(const struct balls *balls, const real *restrict points, int64_t first,
                      int64_t count, int64_t begin, int64_t end)
{
    _Alignas(64) real x[SCAN_TILE], y[SCAN_TILE], z[SCAN_TILE];
    lane_int hits[SCAN_TILE + LANES];
    points += first * DIMS;
    for (int64_t i = 0; i < count; i++) {
        x[i] = points[i * DIMS];
        y[i] = points[i * DIMS + 1];
        z[i] = points[i * DIMS + 2];
    }
    for (int64_t i = count; i % SCAN_STEP; i++)
        x[i] = y[i] = z[i] = NAN;
    vec limit = splat(balls->limit);
    for (int64_t center = begin; center < end; center++) {
        struct vec3 at = splat3((const real *)balls->dense->queries.data + center * DIMS, 1);
        int64_t missing = balls->k - balls->found[center], hit_count = 0;
        ivec indices = lane_numbers() + (lane_int)first;
        for (int64_t step = 0; step < count && hit_count < missing; step += SCAN_STEP) {
            UNROLLED_FOR (int64_t i = step; i < step + SCAN_STEP; i += LANES) {
                struct vec3 some = {load(x + i), load(y + i), load(z + i)};
                lane_set inside = lanes_at_most(distance(L2, some, at), limit);
                store_packed(hits + hit_count, (vec)indices, inside);
                hit_count += lane_count(inside);
                indices = (ivec)((uvec)indices + LANES);
            }
        }
        append(balls, center, hits, hit_count, 0);
    }
}

static int scan_heads(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct balls *balls = context;
    const struct dense_search *dense = balls->dense;
    memset(balls->found + begin, 0, (size_t)(end - begin) * sizeof *balls->found);
    for (int64_t stop = 0, work = 0; begin < end; begin = stop) {
        int64_t item = begin / dense->queries_an_item;
        const real *points = (const real *)dense->points.data + item * dense->points_an_item * DIMS;
        stop =
            (item + 1) * dense->queries_an_item < end ? (item + 1) * dense->queries_an_item : end;
        bool is_short = true;
        for (int64_t first = 0; first < balls->head && is_short; first += SCAN_TILE) {
            int64_t count = balls->head - first < SCAN_TILE ? balls->head - first : SCAN_TILE;
            scan_tile(balls, points, first, count, begin, stop);
            is_short = false;
            for (int64_t center = begin; center < stop; center++)
                is_short |= balls->found[center] < balls->k;
            if (note_work(call, &work, count) != O3L_OK)
                return O3L_FAILED;
        }
        if (is_short)
            balls->has_short_rows = true;
    }
    return O3L_OK;
}

/* Distinct values each go to the place that the count of lower ones gives. */
static void sort_by_rank(lane_int *values, int64_t count)
{
    ivec ranks[RANKED / LANES] = {0}, given[RANKED / LANES];
    lane_int copies[RANKED], places[RANKED];
    UNROLLED_FOR (int64_t v = 0; v < RANKED / LANES; v++)
        given[v] = (ivec)load(values + v * LANES);
    for (int64_t i = 0; i < count; i++)
        UNROLLED_FOR (int v = 0; v < RANKED / LANES; v++)
            ranks[v] -= (ivec)((uvec)splat_int(values[i]) - (uvec)given[v]) >> (8 * REAL_BYTES - 1);
    UNROLLED_FOR (int64_t v = 0; v < RANKED / LANES; v++) {
        store(copies + v * LANES, (vec)given[v]);
        store(places + v * LANES, (vec)ranks[v]);
    }
    for (int64_t i = 0; i < count; i++)
        values[places[i]] = copies[i];
}

static int64_t pack_where(lane_int *to, const lane_int *values, int64_t count, lane_int pivot,
                          lane_set flip)
{
    int64_t packed = 0;
    for (int64_t i = 0; i < count; i += LANES) {
        vec some = load(values + i);
        lane_set lanes = (lanes_of((ivec)some > pivot) ^ flip) & lanes_below(count - i);
        store_packed(to + packed, some, lanes);
        packed += lane_count(lanes);
    }
    return packed;
}

/* Sorts the lowest `wanted` of distinct values in [low, high] to the front. Both arrays have RANKED
 * spare places. */
/* NOLINTNEXTLINE(misc-no-recursion): the range halves each time. */
static void sort_lowest(lane_int *values, int64_t count, int64_t wanted, lane_int low,
                        lane_int high, lane_int *spare)
{
    while (count > RANKED && wanted > 0) {
        lane_int pivot = low + (high - low) / 2;
        int64_t lower = pack_where(spare, values, count, pivot, ALL_LANES);
        if (lower < wanted)
            pack_where(spare + lower, values, count, pivot, 0);
        else
            count = lower;
        memcpy(values, spare, (size_t)count * sizeof *values);
        sort_lowest(values, lower, wanted, low, pivot, spare);
        values += lower;
        count -= lower;
        wanted -= lower;
        low = pivot + 1;
    }
    if (count > 1 && wanted > 0)
        sort_by_rank(values, count);
}

/* The search for one centre in each lane. Indices count from the start of the batch. */
struct lane_search {
    const struct balls *balls;
    lane_int first;       /* the lowest index that the head did not cover */
    lane_int last[LANES]; /* the highest that may still be wanted */
    int64_t missing[LANES], counts[LANES];
    lane_int *lists, *spare;
    int64_t list_size;
};

static void sort_list(struct lane_search *search, int lane)
{
    lane_int *list = search->lists + lane * search->list_size;
    int64_t missing = search->missing[lane];
    sort_lowest(list, search->counts[lane], missing, search->first, search->last[lane],
                search->spare);
    if (search->counts[lane] >= missing) {
        search->counts[lane] = missing;
        search->last[lane] = list[missing - 1];
    }
}

ALWAYS_INLINE void scan_node(struct lane_search *search, const struct node *node, int lane,
                             int64_t position)
{
    const struct trees *trees = &search->balls->trees;
    struct vec3 at = splat3(trees->queries.columns + position + lane, trees->queries.stride);
    lane_int *list = search->lists + lane * search->list_size;
    int64_t count = search->counts[lane];
    vec limit = splat(search->balls->limit);
    for (int64_t i = node->begin, end = i + node->count; i < end; i += LANES) {
        ivec indices = (ivec)load(trees->points.indices + i);
        ivec outside = (indices - search->first) | (search->last[lane] - indices);
        lane_set inside =
            lanes_at_most(distance(L2, load_positions(&trees->points, i), at), limit) &
            ~lanes_of(outside >> (8 * REAL_BYTES - 1)) & lanes_below(end - i);
        store_packed(list + count, (vec)indices, inside);
        count += lane_count(inside);
        if (count >= 2 * search->missing[lane] + RANKED) {
            search->counts[lane] = count;
            sort_list(search, lane);
            count = search->counts[lane];
        }
    }
    search->counts[lane] = count;
}

static int walk(o3l_call *call, struct lane_search *search, const struct node *root,
                int64_t position, lane_set lanes)
{
    struct vec3 centers = load_positions(&search->balls->trees.queries, position);
    vec limit = splat(search->balls->limit);
    const struct node *stack[TREE_MAX_DEPTH + 2] = {root};
    for (int64_t height = 1, work = 0; height > 0;) {
        const struct node *node = stack[--height];
        lane_set near = lanes & lanes_at_most(box_distance(L2, centers, node->box), limit) &
                        ~lanes_of(above(splat_int(node->lowest_index), (ivec)load(search->last)));
        if (!near)
            continue;
        if (node->children && node->count > WHOLE_NODE) {
            const struct node *a = node->children, *b = second_child(node, DIMS);
            bool a_first = a->lowest_index < b->lowest_index;
            stack[height++] = a_first ? b : a;
            stack[height++] = a_first ? a : b;
            continue;
        }
        for (; near; near &= near - 1)
            scan_node(search, node, __builtin_ctz(near), position);
        if (note_work(call, &work, node->count) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int search_run(o3l_call *call, void *context, struct run run)
{
    const struct balls *balls = context;
    int64_t mark = o3l_mark(call), list_size = 2 * (balls->k + RANKED) + LANES;
    lane_int origin = run.root->begin;
    struct lane_search search = {.balls = balls,
                                 .first = origin + (lane_int)balls->head,
                                 .lists =
                                     o3l_scratch(call, list_size, (LANES + 1) * sizeof(lane_int)),
                                 .list_size = list_size};
    if (!search.lists)
        return O3L_FAILED;
    search.spare = search.lists + LANES * list_size;
    for (int64_t position = run.begin; position < run.end; position += LANES) {
        const lane_int *centers = balls->trees.queries.indices + position;
        lane_set lanes = 0;
        for (int lane = 0; lane < LANES && position + lane < run.end; lane++) {
            search.missing[lane] = balls->k - balls->found[centers[lane]];
            search.counts[lane] = 0;
            search.last[lane] = origin + (lane_int)balls->dense->points_an_item - 1;
            lanes |= (lane_set)(search.missing[lane] > 0) << lane;
        }
        if (walk(call, &search, run.root, position, lanes) != O3L_OK)
            return O3L_FAILED;
        for (; lanes; lanes &= lanes - 1) {
            int lane = __builtin_ctz(lanes);
            sort_list(&search, lane);
            append(balls, centers[lane], search.lists + lane * list_size, search.counts[lane],
                   origin);
        }
    }
    o3l_release(call, mark);
    return O3L_OK;
}

static int pad_rows(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct balls *balls = context;
    int64_t length = balls->dense->search.k;
    for (int64_t center = begin; center < end; center++) {
        int32_t *row = row_of(balls, center), first = balls->found[center] ? row[0] : 0;
        for (int64_t i = balls->found[center]; i < length;) {
            for (int64_t stop = length - i < POLL_WORK ? length : i + POLL_WORK; i < stop; i++)
                row[i] = first;
            if (i < length && o3l_poll(call) != O3L_OK)
                return O3L_FAILED;
        }
    }
    return O3L_OK;
}

int VARIANT(fill_balls)(o3l_call *call, const struct dense_search *dense)
{
    int64_t rows = dense->queries.shape[0], count = dense->points_an_item;
    real radius = (real)dense->search.radius;
    struct balls balls = {.dense = dense,
                          .limit = next_real(radius * radius, -1),
                          .head = count,
                          .k = dense->search.k < count ? dense->search.k : count,
                          .found = o3l_scratch(call, rows, sizeof(int32_t))};
    if (count > SCANNED_POINTS && dense->queries_an_item > SCANNED_CENTERS &&
        HEAD_POINTS_A_SAMPLE * balls.k < count)
        balls.head = HEAD_POINTS_A_SAMPLE * balls.k;
    int64_t grain = SCANNED_WORK_A_TASK / (balls.head + SCAN_STEP) + SCANNED_CENTERS / 2;
    if (!balls.found || o3l_parallel_for(call, rows, grain, scan_heads, &balls) != O3L_OK)
        return O3L_FAILED;
    if (balls.head < count && balls.has_short_rows &&
        (VARIANT(trees_build)(call, &balls.trees, &dense->search) != O3L_OK ||
         VARIANT(for_each_run)(call, &balls.trees, CENTERS_A_TASK, search_run, &balls) != O3L_OK))
        return O3L_FAILED;
    return o3l_parallel_for(call, rows, SCANNED_WORK_A_TASK / dense->search.k + 1, pad_rows,
                            &balls);
}
