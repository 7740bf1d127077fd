#include "within.h"

enum { BLOCKS_PER_STEP = 64 }; /* of a group that walks by itself */

void VARIANT(start_within)(struct within *within, o3l_call *call, const struct forest *forest,
                           const struct node *root, enum metric metric, bool drop_coincident)
{
    within->call = call;
    within->work = 0;
    within->shared.root = root;
    within->shared.list.count = 0;
    within->shared.walk.forest = forest;
    within->shared.walk.metric = metric;
    within->shared.walk.drop_coincident = drop_coincident;
}

static void start_group(struct within *within, int64_t *counts)
{
    struct shared_list *shared = &within->shared;
    const struct group *group = &within->group;
    real limit = group->widest_limit;
    /* If the radii differ, a margin spares the leaf a walk for each wider one. */
    real wanted = shared->limit < 0 ? limit : limit * (real)1.5;
    bool is_alone = shared->query_leaf->count <= GROUP_SIZE;
    within->is_shared = !is_alone && share_blocks(shared, limit, wanted, LISTED_BLOCKS);
    if (!within->is_shared)
        start_walk(&shared->walk, shared->root, group->box, limit, group);
    shared->walk.counts = counts;
    within->next = within->count = 0;
    within->has_more = true;
    within->is_done = false;
}

ALWAYS_INLINE void filter_list(struct within *within, bool marks_whole, enum metric metric)
{
    const struct block_list *list = &within->shared.list;
    const struct group *group = &within->group;
    vec widest = splat(group->widest_limit), narrowest = widest;
    for (int v = 0; marks_whole && v < GROUP_VECTORS; v++)
        narrowest = minimum(choose(group->limits[v] < 0, widest, group->limits[v]), narrowest);
    narrowest = splat(lowest(narrowest));
    real box[2 * DIMS];
    memcpy(box, group->box, sizeof box);
    int count = 0;
    for (int first = 0, end = list->count; first < end; first += LANES) {
        struct box_gaps gaps = gaps_to_columns(box, list->boxes[0] + first, LIST_ROOM);
        lane_set near =
            lanes_at_most(least_distances(metric, gaps), widest) & lanes_below(end - first);
        ivec sizes = (ivec)load(list->sizes + first);
        if (marks_whole) {
            ivec is_whole = greatest_distances(metric, gaps) <= narrowest;
            sizes = (ivec)((uvec)(sizes ^ is_whole) - (uvec)is_whole);
        }
        store_packed(within->begins + count, load(list->begins + first), near);
        store_packed(within->sizes + count, (vec)sizes, near);
        count += lane_count(near);
    }
    within->next = 0;
    within->count = count;
}

static int next_blocks(struct within *within, bool marks_whole)
{
    struct block_walk *walk = &within->shared.walk;
    if (!within->is_shared)
        VARIANT(list_blocks)(walk, &within->shared.list, BLOCKS_PER_STEP);
    within->has_more = !within->is_shared && walk->height;
    if (marks_whole)
        WITH_METRIC(walk->metric, filter_list, within, true);
    else
        WITH_METRIC(walk->metric, filter_list, within, false);
    return o3l_poll_after(within->call, &within->work,
                          (int64_t)BLOCK_POINTS * (within->count + BLOCKS_PER_STEP));
}

/* One vector for each block, of which the lowest byte is used. */
struct block_hits {
    int32_t begins[LIST_ROOM + HIT_BLOCKS];
    uvec bits[LIST_ROOM + HIT_BLOCKS][GROUP_VECTORS];
    int count;
};

ALWAYS_INLINE bool has_enough(const struct group *group, const ivec *found, int64_t enough)
{
    ivec lacking = {0};
    for (int v = 0; v < GROUP_VECTORS; v++)
        lacking |= above(splat_int((lane_int)enough), found[v]) & (group->limits[v] >= 0);
    return !any_lane(lacking);
}

ALWAYS_INLINE void count_blocks(struct within *within, int64_t enough, int64_t *counts,
                                struct block_hits *hits, bool drop_coincident, enum metric metric)
{
    const struct forest forest = *within->shared.walk.forest;
    const struct group *group = &within->group;
    ivec found[GROUP_VECTORS] = {0};
    int hit_count = 0;
    for (int i = 0, count = within->count; i < count; i++) {
        struct span block = {(int32_t)within->begins[i], (int32_t)within->sizes[i]};
        hits->begins[hit_count] = block.begin;
        if (block.count < 0) {
            UNROLLED_FOR (int v = 0; v < GROUP_VECTORS; v++) {
                ivec is_used = group->limits[v] >= 0;
                found[v] -= is_used & block.count;
                hits->bits[hit_count][v] = (uvec)(is_used & ((1 << -block.count) - 1));
            }
            hit_count++;
            continue;
        }
        if (enough < INT32_MAX && i % 4 == 0 && has_enough(group, found, enough))
            break;
        real spare[MOST_LANES];
        const real *x = block_x(&forest, block, spare);
        ivec any = {0};
        for (int v = 0; v < GROUP_VECTORS; v++) {
            ivec bits = {0};
            UNROLLED_FOR (int j = BLOCK_POINTS - 1; j >= 0; j--) {
                struct vec3 point = block_point(&forest, block, x, j);
                ivec near = distance(metric, group->queries[v], point) <= group->limits[v];
                if (metric == LINF) /* Its maximum passes over NaN. */
                    near &= point.x <= INFINITY;
                if (drop_coincident)
                    near &= ~coincide(group->queries[v], point);
                found[v] -= near;
                bits = bits + bits - near;
            }
            hits->bits[hit_count][v] = (uvec)bits;
            any |= bits;
        }
        hit_count += any_lane(above(any, splat_int(0)));
    }
    hits->count = hit_count;
    for (int member = 0; member < GROUP_SIZE; member++)
        counts[member] += found[member / LANES][member % LANES];
}

static int pack_hits(struct block_hits *from, struct hits *to)
{
    for (int i = from->count; i < from->count + HIT_BLOCKS; i++) {
        from->begins[i] = 0;
        memset(from->bits[i], 0, sizeof from->bits[i]);
    }
    for (int first = 0; first < from->count; first += HIT_BLOCKS, to++) {
        memcpy(to->begins, from->begins + first, sizeof to->begins);
        for (ptrdiff_t v = 0; v < GROUP_VECTORS; v++) {
            uvec bits = {0};
            UNROLLED_FOR (int i = 0; i < HIT_BLOCKS; i++)
                bits |= from->bits[first + i][v] << BLOCK_POINTS * i;
            store(to->bits + v * LANES, (vec)bits);
        }
    }
    return (int)pieces_of(from->count, HIT_BLOCKS);
}

static bool all_have_enough(const struct group *group, const int64_t *counts, int64_t enough)
{
    for (int member = 0; member < GROUP_SIZE; member++)
        if (counts[member] < enough && group->limits[member / LANES][member % LANES] >= 0)
            return false;
    return true;
}

int VARIANT(count_in_group)(struct within *within, int64_t enough, int64_t counts[GROUP_SIZE],
                            struct hits *hits, int *hit_count)
{
    const struct block_walk *walk = &within->shared.walk;
    struct block_hits found;
    memset(counts, 0, GROUP_SIZE * sizeof *counts);
    start_group(within, counts);
    do {
        if (next_blocks(within, !walk->drop_coincident) != O3L_OK)
            return O3L_FAILED;
        if (walk->drop_coincident)
            count_blocks(within, enough, counts, &found, true, walk->metric);
        else
            WITH_METRIC(walk->metric, count_blocks, within, enough, counts, &found, false);
    } while (within->has_more && !all_have_enough(&within->group, counts, enough));
    if (hits)
        *hit_count = within->is_shared ? pack_hits(&found, hits) : -1;
    return O3L_OK;
}

void VARIANT(start_gathering)(struct within *within)
{
    start_group(within, NULL);
}

ALWAYS_INLINE void gather_blocks(struct within *within, struct gathered *gathered, int64_t most,
                                 enum metric metric)
{
    const struct forest forest = *within->shared.walk.forest;
    real box[2 * DIMS], *columns = gathered->columns;
    memcpy(box, within->group.box, sizeof box);
    vec limit = splat(within->group.widest_limit);
    int64_t count = gathered->count, stride = gathered->stride;
    int next = within->next;
    for (int end = within->count; next < end && count < most; next++)
        UNROLLED_FOR (int i = 0; i < BLOCK_POINTS; i += LANES) {
            int64_t position = within->begins[next] + i;
            struct vec3 points = load_positions(&forest, position);
            lane_set near = ((1U << within->sizes[next]) - 1) >> i &
                            lanes_at_most(box_distance(metric, points, box), limit);
            store_packed(columns + count, points.x, near);
            store_packed(columns + stride + count, points.y, near);
            store_packed(columns + 2 * stride + count, points.z, near);
            store_packed(columns + DIMS * stride + count, load(forest.indices + position), near);
            count += lane_count(near);
        }
    within->next = next;
    gathered->count = count;
}

int VARIANT(gather_points)(struct within *within, struct gathered *gathered, int64_t most)
{
    gathered->count = 0;
    while (gathered->count < most && !within->is_done) {
        if (within->next == within->count && next_blocks(within, false) != O3L_OK)
            return O3L_FAILED;
        WITH_METRIC(within->shared.walk.metric, gather_blocks, within, gathered, most);
        within->is_done = within->next == within->count && !within->has_more;
    }
    for (int axis = 0; axis < DIMS; axis++) /* NaN is near nothing, even at an infinite radius. */
        store(gathered->columns + axis * gathered->stride + gathered->count, splat(NAN));
    return O3L_OK;
}
