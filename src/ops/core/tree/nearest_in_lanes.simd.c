/* One query in each lane, walking the tree together. Each point is offered to all lanes at once,
 * and those that some lane wants are merged, a block at a time, into the lanes' sorted lists by
 * sorting networks. So nothing crosses lanes, and no branch depends on a single point. */
#include "core/simd/ranks.h"
#include "nearest.h"
#include "wide.h"

enum {
    BLOCK = 8,
    MOST_K_BY_INSERTION = 4,
    SCAN_STEP = 32,
    /* In a node up to this size, visiting the children in the wrong order wastes little. */
    SMALL_NODE = 128,
    /* With more axes, lanes that part ways end up scanning the same leaves one after another. */
    MOST_DIMS_TO_DIVERGE = 4
};

struct lists {
    vec limits, bound; /* The bound is the k-th of each lane, or its limit. */
    ivec bound_index;
    ranks best[RANK_PARTS][MOST_K_IN_LANES];
    vec pending_distances[SCAN_STEP + BLOCK];
    ivec pending_indices[SCAN_STEP + BLOCK];
    int pending, k;
    int blocks, used_blocks;
    int parts; /* A single query needs only the first. */
};

struct visit {
    vec distance;
    const struct node *node;
    lane_set lanes;
};

ALWAYS_INLINE void sort_block(ranks *r)
{
    static const uint8_t network[][2] = {{0, 2}, {1, 3}, {4, 6}, {5, 7}, {0, 4}, {1, 5}, {2, 6},
                                         {3, 7}, {0, 1}, {2, 3}, {4, 5}, {6, 7}, {2, 4}, {3, 5},
                                         {1, 4}, {3, 6}, {1, 2}, {3, 4}, {5, 6}};
    UNROLLED_FOR (size_t i = 0; i < sizeof network / sizeof *network; i++)
        order_ranks(&r[network[i][0]], &r[network[i][1]]);
}

/* Sorts a block that rises and then falls, or the reverse. */
ALWAYS_INLINE void sort_bitonic(ranks *r)
{
    UNROLLED_FOR (int step = BLOCK / 2; step > 0; step /= 2)
        UNROLLED_FOR (int i = 0; i < BLOCK; i++)
            if (!(i & step))
                order_ranks(&r[i], &r[i + step]);
}

/* Leaves the lower half of two sorted blocks in `block`, sorted, and the upper in `upper`. */
ALWAYS_INLINE void merge_blocks(ranks *block, const ranks *other, ranks *upper)
{
    ranks high[BLOCK];
    UNROLLED_FOR (int i = 0; i < BLOCK; i++) {
        copy_ranks(&high[i], &other[BLOCK - 1 - i]);
        order_ranks(&block[i], &high[i]);
    }
    if (upper) {
        sort_bitonic(high);
        UNROLLED_FOR (int i = 0; i < BLOCK; i++)
            copy_ranks(&upper[i], &high[i]);
    }
    sort_bitonic(block);
}

/* The pending block from `first` on rises through the lists from their far end. */
static void merge_block(struct lists *lists, int first)
{
    bool is_full = lists->used_blocks == lists->blocks;
    lists->used_blocks += !is_full;
    for (int part = 0; part < lists->parts; part++) {
        ranks block[BLOCK], *best = lists->best[part];
        UNROLLED_FOR (int i = 0; i < BLOCK; i++)
            block[i] = make_ranks(lists->pending_distances[first + i],
                                  lists->pending_indices[first + i], part);
        sort_block(block);
        ranks *place = best + (ptrdiff_t)(lists->used_blocks - 1) * BLOCK;
        if (is_full)
            merge_blocks(block, place, NULL);
        for (; place > best && (place == best + BLOCK || any_rank_above(place - 1, block));
             place -= BLOCK)
            merge_blocks(block, place - BLOCK, place);
        UNROLLED_FOR (int i = 0; i < BLOCK; i++)
            copy_ranks(&place[i], &block[i]);
    }
}

static void insert_pending(struct lists *lists)
{
    for (int part = 0; part < lists->parts; part++)
        for (int i = 0; i < lists->pending; i++) {
            ranks next = make_ranks(lists->pending_distances[i], lists->pending_indices[i], part);
            for (int place = 0; place < lists->k; place++)
                order_ranks(&lists->best[part][place], &next);
        }
    lists->pending = 0;
}

ALWAYS_INLINE void read_place(const struct lists *lists, int place, vec *distances, ivec *indices)
{
    ranks parts[RANK_PARTS];
    for (int part = 0; part < RANK_PARTS; part++)
        copy_ranks(&parts[part], &lists->best[part < lists->parts ? part : 0][place]);
    split_ranks(parts, distances, indices);
}

ALWAYS_INLINE void merge_pending(struct lists *lists)
{
    if (!lists->blocks) {
        insert_pending(lists);
    } else {
        if (lists->pending < BLOCK)
            return;
        do
            merge_block(lists, lists->pending -= BLOCK);
        while (lists->pending >= BLOCK);
        if (lists->used_blocks < lists->blocks)
            return;
    }
    read_place(lists, lists->k - 1, &lists->bound, &lists->bound_index);
    lists->bound_index |= (lists->bound > lists->limits) & NO_INDEX;
    lists->bound = minimum(lists->bound, lists->limits);
}

ALWAYS_INLINE void scan_leaf(struct lists *lists, const struct forest *forest,
                             const struct node *leaf, struct vec3 queries, lane_set lanes,
                             enum metric metric)
{
    /* Other lanes may see this leaf another time. For them every point becomes a blank. */
    ivec active = mask_of(lanes), blank = ~active & NO_INDEX;
    queries.x = choose(active, queries.x, splat(INFINITY));
    const real *x = forest->columns + leaf->begin;
    const lane_int *indices = forest->indices + leaf->begin;
    int64_t stride = forest->stride, count = leaf->count;
    for (int64_t i = 0; i < count;) {
        vec bound = choose(active, lists->bound, splat(-1));
        int64_t pending = lists->pending;
        for (int64_t end = count - i < SCAN_STEP ? count : i + SCAN_STEP; i < end; i++) {
            vec distances = distance(metric, queries, splat3(x + i, stride));
            lists->pending_distances[pending] = distances;
            lists->pending_indices[pending] = splat_int(indices[i]) | blank;
            pending += lanes_at_most(distances, bound) != 0;
        }
        lists->pending = (int)pending;
        merge_pending(lists);
    }
}

static void scan_wide_leaf(struct lists *lists, const struct nearest *nearest,
                           const struct node *leaf, lane_set lanes)
{
    ivec active = mask_of(lanes), blank = ~active & NO_INDEX;
    for (int64_t first = leaf->begin, end = first + leaf->count; first < end; first += WIDE_BLOCK) {
        vec distances[WIDE_BLOCK];
        wide_block_distances(wide_queries_of(nearest), nearest->forest, first, distances);
        lane_set wanted = 0;
        UNROLLED_FOR (int i = 0; i < WIDE_BLOCK; i++)
            wanted |= lanes_at_most(distances[i], lists->bound);
        if (!(wanted & lanes))
            continue;
        for (int64_t i = 0; i < WIDE_BLOCK && first + i < end; i++) {
            lists->pending_distances[lists->pending] =
                choose(active, distances[i], splat(INFINITY));
            lists->pending_indices[lists->pending] =
                splat_int(nearest->forest->indices[first + i]) | blank;
            lists->pending += (lanes_at_most(distances[i], lists->bound) & lanes) != 0;
        }
        merge_pending(lists);
    }
}

ALWAYS_INLINE lane_set lanes_in_reach(const struct lists *lists, struct visit visit)
{
    lane_set lanes = visit.lanes & lanes_at_most(visit.distance, lists->bound);
    lane_set tied = lanes & lanes_at_most(lists->bound, visit.distance);
    if (__builtin_expect(tied != 0, 0))
        lanes &= ~(tied & lanes_of(above(splat_int(visit.node->lowest_index), lists->bound_index)));
    return lanes;
}

/* In three dimensions `axes` is a constant NULL, and `dims` a constant too. */
struct space {
    enum metric metric;
    int64_t dims;
    const vec *axes;
};

ALWAYS_INLINE struct visit measure_node(const struct lists *lists, const struct node *node,
                                        struct vec3 queries, lane_set lanes, struct space space)
{
    struct visit visit = {
        space.axes ? wide_box_distance((struct wide_queries){space.axes, space.dims, space.metric},
                                       node->box)
                   : box_distance(space.metric, queries, node->box),
        node, lanes};
    visit.lanes = lanes_in_reach(lists, visit);
    return visit;
}

ALWAYS_INLINE int walk(struct nearest *nearest, struct lists *lists, struct vec3 queries,
                       lane_set lanes, struct space space)
{
    struct visit stack[2 * TREE_MAX_DEPTH + 1], *top = stack;
    *top++ = (struct visit){splat(0), nearest->root, lanes};
    while (top > stack) {
        const struct node *node = (--top)->node;
        lanes = lanes_in_reach(lists, *top);
        while (lanes && node->children) {
            struct visit a = measure_node(lists, node->children, queries, lanes, space);
            struct visit b =
                measure_node(lists, second_child(node, space.dims), queries, lanes, space);
            lane_set both = a.lanes & b.lanes;
            /* Between equals, the lower indices come first, and rule out the others. */
            lane_set b_first = both & (b.node->lowest_index < a.node->lowest_index
                                           ? lanes_at_most(b.distance, a.distance)
                                           : ~lanes_at_most(a.distance, b.distance));
            if (b_first && b_first != both && node->count > SMALL_NODE &&
                space.dims <= MOST_DIMS_TO_DIVERGE) {
                *top++ = (struct visit){a.distance, a.node, b_first};
                a.lanes &= ~b_first;
            } else if (!a.lanes || 2 * lane_count(b_first) > lane_count(both)) {
                *top = a;
                top += a.lanes != 0;
                node = b.node;
                lanes = b.lanes;
                continue;
            }
            *top = b;
            top += b.lanes != 0;
            node = a.node;
            lanes = a.lanes;
        }
        if (!lanes)
            continue;
        if (space.axes)
            scan_wide_leaf(lists, nearest, node, lanes);
        else
            scan_leaf(lists, nearest->forest, node, queries, lanes, space.metric);
        if (o3l_poll_after(nearest->call, &nearest->work, node->count * (space.dims / DIMS)) !=
            O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(nearest_in_lanes)(struct nearest *nearest, struct vec3 queries, lane_set lanes,
                              vec *distances, ivec *indices)
{
    struct lists lists;
    lists.bound = lists.limits = nearest->limits;
    lists.bound_index = splat_int(NO_INDEX);
    lists.k = (int)nearest->k;
    lists.blocks = lists.k > MOST_K_BY_INSERTION ? (lists.k + BLOCK - 1) / BLOCK : 0;
    lists.pending = lists.used_blocks = 0;
    lists.parts = lanes == 1 ? 1 : RANK_PARTS;
    for (int part = 0; part < RANK_PARTS; part++)
        for (int place = 0; place < MOST_K_BY_INSERTION; place++)
            lists.best[part][place] = make_ranks(splat(INFINITY), lists.bound_index, part);

    struct space wide = {nearest->metric, nearest->forest->dims, nearest->axes};
    if (wide.axes ? walk(nearest, &lists, queries, lanes, wide)
        : nearest->metric == L2
            ? walk(nearest, &lists, queries, lanes, (struct space){L2, DIMS, NULL})
            : walk(nearest, &lists, queries, lanes, (struct space){L1, DIMS, NULL}))
        return O3L_FAILED;
    if (lists.pending) {
        for (int i = lists.pending; i < lists.pending + BLOCK; i++) {
            lists.pending_distances[i] = splat(INFINITY);
            lists.pending_indices[i] = splat_int(NO_INDEX);
        }
        merge_block(&lists, 0);
    }
    int filled = lists.used_blocks < lists.blocks ? lists.used_blocks * BLOCK : lists.k;
    for (int place = 0; place < filled; place++)
        read_place(&lists, place, &distances[place], &indices[place]);
    for (int place = filled; place < lists.k; place++)
        distances[place] = splat(INFINITY);
    return O3L_OK;
}
