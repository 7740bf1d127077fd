/* Each point keeps its squared distance to the nearest pick, and each part of the tree the greatest
 * of those. A new pick can change only the parts that are closer to it than that. The tree is
 * flattened into wide nodes, so that one vector step tests many parts. */
#include "furthest.h"

#include "core/integers.h"
#include "core/tree/distance.h"

enum {
    WIDTH = MOST_LANES,
    WIDTH_VECTORS = WIDTH / LANES,
    LEAST_LEAF_SIZE = 192,
    /* Splitting a leaf pays only if enough picks will visit it. */
    LEAF_POINTS_PER_PICK = 16,
    CACHED_POINTS = 1 << 18,
    WORK_PER_TASK = 1 << 16
};

/* Either a wide node, or a leaf whose indices ascend. A block of a leaf has a vector for each axis
 * and then one of distances, which are negative where there is no point. */
struct part {
    struct wide *wide;
    vec *blocks;
    const lane_int *indices;
    int64_t block_count;
};

struct wide {
    _Alignas(64) real furthest[WIDTH]; /* negative where there is no part */
    lane_int winners[WIDTH];
    struct part parts[WIDTH];
    struct {
        real low[WIDTH], high[WIDTH];
    } axes[];
};

struct furthest {
    real distance;
    lane_int index;
};

static int make_leaf(o3l_call *call, const struct forest *forest, const struct node *node,
                     struct part *leaf)
{
    int64_t dims = forest->dims;
    leaf->block_count = (node->count + LANES - 1) / LANES;
    leaf->indices = forest->indices + node->begin;
    vec *block = leaf->blocks = o3l_scratch(call, leaf->block_count * (dims + 1), sizeof(vec));
    if (!block)
        return O3L_FAILED;
    for (int64_t i = 0; i < node->count; i += LANES, block += dims + 1) {
        ivec used = mask_of(lanes_below(node->count - i));
        for (int64_t axis = 0; axis < dims; axis++)
            block[axis] = (vec)((ivec)load(forest_column(forest, axis) + node->begin + i) & used);
        block[dims] = choose(used, splat(INFINITY), splat(-1));
    }
    return O3L_OK;
}

/* Replaces the largest node by its children until there are WIDTH or only leaves. Gives how many.
 */
static int expand_nodes(const struct node *nodes[WIDTH], int64_t dims)
{
    int count = 1;
    for (; count < WIDTH; count++) {
        int largest = 0;
        for (int i = 1; i < count; i++)
            largest = nodes[i]->count > nodes[largest]->count ? i : largest;
        if (!nodes[largest]->children)
            break;
        nodes[count] = second_child(nodes[largest], dims);
        nodes[largest] = nodes[largest]->children;
    }
    return count;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static int make_part(o3l_call *call, const struct forest *forest, const struct node *node,
                     struct part *part)
{
    int64_t dims = forest->dims;
    *part = (struct part){0};
    if (!node->children)
        return make_leaf(call, forest, node, part);
    struct wide *wide = part->wide =
        o3l_scratch(call, 1, (int64_t)sizeof *wide + dims * (int64_t)sizeof *wide->axes);
    if (!wide || o3l_poll(call) != O3L_OK)
        return O3L_FAILED;
    const struct node *nodes[WIDTH] = {node};
    int count = expand_nodes(nodes, dims);
    for (int i = 0; i < WIDTH; i++) {
        const struct node *child = nodes[i < count ? i : 0];
        for (int64_t axis = 0; axis < dims; axis++) {
            wide->axes[axis].low[i] = child->box[axis];
            wide->axes[axis].high[i] = child->box[dims + axis];
        }
        wide->furthest[i] = i < count ? INFINITY : -1;
        wide->winners[i] = child->lowest_index;
        if (i < count && make_part(call, forest, child, &wide->parts[i]) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

/* The lowest of the values that `lanes` marks, which is nearly always one, and after a NaN none. */
ALWAYS_INLINE lane_int lowest_of(const lane_int *values, int count, lane_set lanes)
{
    lane_int least = values[__builtin_ctz(lanes | 1U << (count - 1))];
    while (__builtin_expect(lanes &= lanes - 1, 0)) {
        lane_int value = values[__builtin_ctz(lanes)];
        least = value < least ? value : least;
    }
    return least;
}

/* The latest pick, in the caller's array. If another thread writes NaN there, no part is near it,
 * and the next pick is still a row of the item. */
struct pick {
    const real *position;
    int64_t dims, work;
    bool prefetches;
};

ALWAYS_INLINE struct furthest update_leaf(const struct part *leaf, const real *restrict pick,
                                          int64_t dims)
{
    vec best = splat(-1), *restrict block = leaf->blocks;
    ivec places = lane_numbers(), best_places = places;
    for (const vec *end = block + leaf->block_count * (dims + 1); block < end; block += dims + 1) {
        vec distances = (block[0] - pick[0]) * (block[0] - pick[0]);
        for (int64_t axis = 1; axis < dims; axis++)
            distances += (block[axis] - pick[axis]) * (block[axis] - pick[axis]);
        block[dims] = distances = minimum(distances, block[dims]);
        best_places = (ivec)choose(distances > best, (vec)places, (vec)best_places);
        best = maximum(distances, best);
        places += LANES;
    }
    real most = highest(best);
    lane_int each[LANES];
    store(each, (vec)best_places);
    return (struct furthest){
        most, leaf->indices[lowest_of(each, LANES, lanes_at_most(splat(most), best))]};
}

/* Picks jump all over the cloud. Asking for all lines at once makes their misses overlap. */
ALWAYS_INLINE void prefetch_parts(const struct wide *wide, lane_set lanes)
{
    enum { LINE = 64, MOST_BYTES = 4096 };
    for (; lanes; lanes &= lanes - 1) {
        const struct part *part = &wide->parts[__builtin_ctz(lanes)];
        const char *start = part->wide ? (const char *)part->wide : (const char *)part->blocks;
        int64_t bytes = part->wide
                            ? (int64_t)(sizeof *wide + DIMS * sizeof *wide->axes)
                            : smaller(part->block_count * (DIMS + 1) * VEC_BYTES, MOST_BYTES);
        for (int64_t i = 0; i < bytes; i += LINE)
            __builtin_prefetch(start + i, 0, 2);
        for (int64_t i = 0; !part->wide && i < bytes / (DIMS + 1); i += LINE)
            __builtin_prefetch((const char *)part->indices + i, 0, 2);
    }
}

typedef struct furthest wide_update(struct wide *wide, struct pick *pick);

/* NOLINTBEGIN(misc-no-recursion): no deeper than the tree. */
ALWAYS_INLINE struct furthest update_wide(struct wide *wide, struct pick *pick, int64_t dims,
                                          wide_update *update_child)
{
    lane_set near = 0;
    vec furthest[WIDTH_VECTORS];
    UNROLLED_FOR (int first = 0; first < WIDTH; first += LANES) {
        vec gaps = {0};
        for (int64_t axis = 0; axis < dims; axis++) {
            vec at = splat(pick->position[axis]);
            vec step = at - clamp(at, load(wide->axes[axis].low + first),
                                  load(wide->axes[axis].high + first));
            gaps = axis ? gaps + step * step : step * step;
        }
        furthest[first / LANES] = load(wide->furthest + first);
        near |= lanes_of(gaps < furthest[first / LANES]) << first;
    }
    if (pick->prefetches)
        prefetch_parts(wide, near);
    for (; near; near &= near - 1) {
        int i = __builtin_ctz(near);
        const struct part *part = &wide->parts[i];
        struct furthest found =
            part->wide ? update_child(part->wide, pick) : update_leaf(part, pick->position, dims);
        pick->work += part->block_count;
        wide->winners[i] = found.index;
        /* In registers, since a vector load would wait for a narrower store. */
        UNROLLED_FOR (int v = 0; v < WIDTH_VECTORS; v++)
            furthest[v] = choose(mask_of(1U << i >> v * LANES & ALL_LANES), splat(found.distance),
                                 furthest[v]);
    }
    vec best = furthest[0];
    UNROLLED_FOR (int64_t v = 0; v < WIDTH_VECTORS; v++) {
        store(wide->furthest + v * LANES, furthest[v]);
        best = maximum(best, furthest[v]);
    }
    real most = highest(best);
    lane_set tied = 0;
    UNROLLED_FOR (int v = 0; v < WIDTH_VECTORS; v++)
        tied |= lanes_at_most(splat(most), furthest[v]) << v * LANES;
    return (struct furthest){most, lowest_of(wide->winners, WIDTH, tied)};
}

static struct furthest update_in_3d(struct wide *wide, struct pick *pick)
{
    return update_wide(wide, pick, DIMS, update_in_3d);
}

static struct furthest update_in_any_dims(struct wide *wide, struct pick *pick)
{
    return update_wide(wide, pick, pick->dims, update_in_any_dims);
}
/* NOLINTEND(misc-no-recursion) */

/* Applies a pick, and finds the next. */
ALWAYS_INLINE struct furthest update(const struct part *root, struct pick *pick)
{
    int64_t dims = pick->dims;
    pick->work = root->block_count;
    if (root->wide)
        return dims == DIMS ? update_in_3d(root->wide, pick) : update_in_any_dims(root->wide, pick);
    return dims == DIMS ? update_leaf(root, pick->position, DIMS)
                        : update_leaf(root, pick->position, dims);
}

/* One item of a sampling. */
struct item {
    const real *points;
    int64_t length, room, picked;
    int32_t *picks;
    real *distances;
    real min_distance;
    struct forest forest;
};

/* The first row of the tree from `start` on, going round at the end. */
static int32_t first_pick(const struct item *item, int64_t start)
{
    const struct node *root = forest_root(&item->forest, 0);
    if (root->count == item->length)
        return (int32_t)start;
    lane_int first = INT32_MAX;
    for (int64_t i = 0; i < root->count; i++)
        if (item->forest.indices[i] >= start && item->forest.indices[i] < first)
            first = item->forest.indices[i];
    return first == INT32_MAX ? root->lowest_index : (int32_t)first;
}

static int pick_distinct(o3l_call *call, struct item *item, int64_t start)
{
    int64_t dims = item->forest.dims, picked = 0, work = 0;
    struct pick pick = {.dims = dims, .prefetches = item->length > CACHED_POINTS};
    struct part root;
    if (make_part(call, &item->forest, forest_root(&item->forest, 0), &root) != O3L_OK)
        return O3L_FAILED;
    for (struct furthest next = {INFINITY, first_pick(item, start)}; next.distance > 0;) {
        if (item->distances) {
            item->distances[picked] = (real)sqrt(next.distance);
            if (picked && item->distances[picked] <= item->min_distance)
                break;
        }
        item->picks[picked++] = (int32_t)next.index;
        if (picked == item->room)
            break;
        pick.position = item->points + next.index * dims;
        next = update(&root, &pick);
        if (o3l_poll_after(call, &work, (pick.work + 1) * dims) != O3L_OK)
            return O3L_FAILED;
    }
    item->picked = picked;
    return O3L_OK;
}

/* All that remain are at a distance of 0, so they come in the order of their indices. */
static int pick_duplicates(o3l_call *call, struct item *item)
{
    bool *remains = o3l_scratch_zeroed(call, item->length, sizeof *remains);
    if (!remains)
        return O3L_FAILED;
    for (int64_t i = 0, count = forest_root(&item->forest, 0)->count; i < count; i++)
        remains[item->forest.indices[i]] = true;
    for (int64_t i = 0; i < item->picked; i++)
        remains[item->picks[i]] = false;
    for (int32_t i = 0; i < item->length && item->picked < item->room; i++) {
        item->picks[item->picked] = i;
        item->distances[item->picked] = 0;
        item->picked += remains[i];
    }
    return O3L_OK;
}

static int sample_item(o3l_call *call, const struct sampling *sampling, int64_t number)
{
    int64_t first = sampling->point_splits[number], place = sampling->pick_splits[number];
    struct item item = {
        .points = (const real *)sampling->points + first * sampling->dims,
        .length = sampling->point_splits[number + 1] - first,
        .room = sampling->pick_splits[number + 1] - place,
        .picks = sampling->picks + place,
        .distances = sampling->pick_counts ? (real *)sampling->distances + place : NULL,
        .min_distance = (real)sampling->min_distance,
    };
    if (item.room && item.length) {
        int64_t splits[] = {0, item.length};
        struct cloud cloud = {
            .points = item.points, .splits = splits, .dims = sampling->dims, .tree_count = 1};
        int64_t leaf_size = larger(LEAF_POINTS_PER_PICK * item.length / item.room, LEAST_LEAF_SIZE);
        if (VARIANT(forest_build)(call, &item.forest, cloud, leaf_size) != O3L_OK)
            return O3L_FAILED;
        if (forest_root(&item.forest, 0)->count &&
            pick_distinct(call, &item, sampling->starts ? sampling->starts[number] : 0) != O3L_OK)
            return O3L_FAILED;
    }
    if (!sampling->pick_counts)
        return o3l_zero(call, item.picks + item.picked,
                        (item.room - item.picked) * (int64_t)sizeof *item.picks);
    if (item.picked && item.picked < item.room && item.min_distance < 0 &&
        pick_duplicates(call, &item) != O3L_OK)
        return O3L_FAILED;
    sampling->pick_counts[number] = item.picked;
    return O3L_OK;
}

static int sample_items(o3l_call *call, void *sampling, int64_t begin, int64_t end)
{
    for (int64_t item = begin; item < end; item++) {
        int64_t mark = o3l_mark(call);
        if (sample_item(call, sampling, item) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

int VARIANT(pick_furthest)(o3l_call *call, const struct sampling *sampling)
{
    int64_t items = sampling->item_count;
    if (items <= 1) /* Outside a task, the one tree is built by all threads. */
        return sample_items(call, (void *)sampling, 0, items);
    int64_t work = sampling->point_splits[items] / items * (sampling->dims + 1) +
                   sampling->pick_splits[items] / items * 32 + 32;
    return o3l_parallel_for(call, items, WORK_PER_TASK / work + 1, sample_items, (void *)sampling);
}
