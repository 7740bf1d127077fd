/* A group looks at the blocks around its box in rounds. The first reaches about as far as the last
 * group had to, and another follows only if some lane's k-th distance is beyond that. Within a
 * round the blocks come nearest first, and one that no lane can still use is skipped.
 *
 * That fails where the box says little: among sparse queries, or far from the points.  */
#include "nearest_in_group.h"

#include "rough_lists.h"

enum { PARTS = GROUP_VECTORS / KEY_VECTORS }; /* of a group, each with its own lists */
_Static_assert(PARTS >= 1, "a group fills a vector of keys");
enum { MOST_LISTED = 256, MOST_IN_ROUND = 48 + MOST_K_IN_LANES / 2, MOST_ATTEMPTS = 8 };
enum { EXTRA_IN_BATCH = 3, MOST_K_FOR_FEW_SLOTS = 32 };
enum { ENTRY_MASK = 2 * MOST_LISTED - 1 };

/* Factors of squared distances, tuned on scans. Only the speed depends on them. */
#define GUESS_MARGIN ((real)1.3)
#define LIST_MARGIN ((real)2)
#define GROWTH ((real)6)

int VARIANT(start_group_search)(struct group_search *search, const struct nearest *nearest)
{
    search->shared.root = nearest->root;
    search->shared.walk.forest = nearest->forest;
    search->shared.walk.metric = nearest->metric;
    search->guess = 0;
    search->lists = o3l_scratch(nearest->call, PARTS, sizeof *search->lists);
    return search->lists ? O3L_OK : O3L_FAILED;
}

/* Makes the list hold all blocks within reach of the group, if they are not too many. */
ALWAYS_INLINE bool list_in_reach(struct shared_list *shared, const struct group *group, real reach)
{
    if (share_blocks(shared, reach, reach * LIST_MARGIN, MOST_LISTED))
        return true;
    start_walk(&shared->walk, shared->root, group->box, reach, NULL);
    VARIANT(list_blocks)(&shared->walk, &shared->list, MOST_LISTED);
    return !shared->walk.height;
}

/* Keys for the blocks from entry `first` on. The high bits are the distance between the centres,
 * and the low bits the entry. */
ALWAYS_INLINE vec order_of(struct box_gaps g, int first)
{
    vec centres =
        length(L2, g.past.x - g.short_of.x, g.past.y - g.short_of.y, g.past.z - g.short_of.z);
    return (vec)(((ivec)absolute(centres) & ~ENTRY_MASK) | (lane_numbers() + first));
}

/* Writes the keys of the listed blocks beyond `covered` and within `reach`. */
ALWAYS_INLINE int choose_blocks(const struct block_list *list, const real *group_box, real covered,
                                real reach, lane_int *chosen, enum metric metric)
{
    real box[2 * DIMS];
    memcpy(box, group_box, sizeof box);
    int count = 0;
    for (int first = 0, end = list->count; first < end; first += LANES) {
        struct box_gaps g = gaps_to_columns(box, list->boxes[0] + first, LIST_ROOM);
        vec least = least_distances(metric, g);
        lane_set lanes = lanes_of((least > covered) & (least <= reach)) & lanes_below(end - first);
        store_packed(chosen + count, order_of(g, first), lanes);
        count += lane_count(lanes);
    }
    return count;
}

/* By comparing all pairs. */
ALWAYS_INLINE void sort_chosen(const lane_int *chosen, int count, int16_t *entries)
{
    lane_int ranks[MOST_IN_ROUND + 2 * MOST_LANES];
    for (int first = 0; first < count; first += 2 * LANES) {
        ivec a = (ivec)load(chosen + first), b = (ivec)load(chosen + first + LANES);
        ivec a_ranks = {0}, b_ranks = {0};
        for (int i = 0; i < count; i++) {
            /* NOLINTNEXTLINE(clang-analyzer-core.CallAndMessage): packed stores have set them. */
            a_ranks -= above(a, splat_int(chosen[i]));
            b_ranks -= above(b, splat_int(chosen[i]));
        }
        store(ranks + first, (vec)a_ranks);
        store(ranks + first + LANES, (vec)b_ranks);
    }
    for (int i = 0; i < count; i++)
        entries[ranks[i]] = (int16_t)(chosen[i] & ENTRY_MASK);
}

/* Keeps, in order, the entries whose boxes some lane reaches. */
ALWAYS_INLINE int keep_in_reach(const struct rough_lists *lists, const struct vec3 *queries,
                                const struct block_list *list, int16_t *entries, int count,
                                enum metric metric)
{
    int kept = 0;
    for (int i = 0; i < count; i++) {
        lane_set near = 0;
        int16_t entry = entries[kept] = entries[i];
        UNROLLED_FOR (int v = 0; v < KEY_VECTORS; v++)
            near |= lanes_at_most(
                distance_to_column(metric, queries[v], list->boxes[0] + entry, LIST_ROOM),
                lists->bounds[v]);
        kept += near != 0;
    }
    return kept;
}

/* A test after every block would wait for its merge, and then often be mispredicted. So the blocks
 * are offered in batches, and tested in between with no branch. False if the slots ran out. */
ALWAYS_INLINE bool offer_blocks(struct rough_lists *lists, const struct vec3 *queries,
                                const struct shared_list *shared, int16_t *entries, int count,
                                enum metric metric)
{
    const struct block_list *list = &shared->list;
    int most = lists->blocks + EXTRA_IN_BATCH;
    for (int batch = lists->used_slots ? 0 : most; count; batch = most) {
        batch = batch < count ? batch : count;
        if (lists->used_slots + batch * BLOCK_POINTS > lists->slot_mask)
            return false;
        for (int i = 0; i < batch; i++) {
            struct span block = {(int32_t)list->begins[entries[i]],
                                 (int32_t)list->sizes[entries[i]]};
            offer_block(lists, queries, shared->walk.forest, block, metric);
        }
        tighten_bounds(lists);
        entries += batch;
        count = keep_in_reach(lists, queries, list, entries, count - batch, metric);
    }
    return true;
}

ALWAYS_INLINE real widest_bound(const struct rough_lists *lists)
{
    vec widest = splat(-1);
    for (int v = 0; v < GROUP_VECTORS; v++)
        widest = maximum(lists[v / KEY_VECTORS].bounds[v % KEY_VECTORS], widest);
    return highest(widest);
}

/* Gives the distance from the group's box up to which every block has been dealt with. */
ALWAYS_INLINE real search_in_rounds(struct group_search *search, struct rough_lists *lists,
                                    const struct group *group, enum metric metric)
{
    const real *box = group->box;
    real covered = -1, reach = search->guess;
    if (!(reach > 0))
        reach = length(metric, splat(box[3] - box[0]), splat(box[4] - box[1]),
                       splat(box[5] - box[2]))[0];
    reach = reach < group->widest_limit ? reach : group->widest_limit;
    const struct block_list *list = &search->shared.list;
    bool has_shrunk = false;
    for (int attempt = 0; attempt < MOST_ATTEMPTS && reach > covered; attempt++) {
        lane_int chosen[MOST_LISTED + LEAF_BLOCKS + 2 * MOST_LANES];
        int count = MOST_LISTED;
        if (list_in_reach(&search->shared, group, reach))
            count = choose_blocks(list, box, covered, reach, chosen, metric);
        if (count > MOST_IN_ROUND - (MOST_K_IN_LANES - lists->k) / 2) {
            if (has_shrunk || covered >= 0)
                break;
            has_shrunk = true;
            reach /= GROWTH * GROWTH;
            continue;
        }
        int16_t sorted[MOST_IN_ROUND], copy[MOST_IN_ROUND];
        sort_chosen(chosen, count, sorted);
        for (ptrdiff_t part = 0; part < PARTS; part++) {
            int16_t *entries = part == PARTS - 1 ? sorted : memcpy(copy, sorted, sizeof sorted);
            if (!offer_blocks(&lists[part], group->queries + part * KEY_VECTORS, &search->shared,
                              entries, count, metric))
                return covered;
        }
        covered = reach;
        real needed = widest_bound(lists);
        reach = needed < GROWTH * covered || (covered == 0 && needed < INFINITY) ? needed
                                                                                 : GROWTH * covered;
    }
    return covered;
}

lane_set VARIANT(nearest_in_group)(struct group_search *search, const struct nearest *nearest,
                                   struct group *group, vec *distances, ivec *indices)
{
    struct rough_lists *lists = search->lists;
    int k = (int)nearest->k;
    for (ptrdiff_t part = 0; part < PARTS; part++)
        start_rough_lists(&lists[part], k, group->limits + part * KEY_VECTORS,
                          k <= MOST_K_FOR_FEW_SLOTS ? FEW_SLOTS : MOST_SLOTS);
    real covered = WITH_METRIC(nearest->metric, search_in_rounds, search, lists, group);
    covered = covered < MOST_RANKED_DISTANCE ? covered : MOST_RANKED_DISTANCE;
    lane_set undone = 0;
    vec widest = splat(0);
    for (int v = 0; v < GROUP_VECTORS; v++) {
        vec bounds = group->limits[v] = lists[v / KEY_VECTORS].bounds[v % KEY_VECTORS];
        undone |= lanes_of(bounds > covered) << v * LANES;
        widest = maximum(choose(bounds > covered, widest, bounds), widest);
    }
    search->guess = highest(widest) * GUESS_MARGIN;
    for (ptrdiff_t part = 0; part < PARTS; part++)
        VARIANT(finish_rough_lists)(&lists[part], distances + part * KEY_VECTORS * k,
                                    indices + part * KEY_VECTORS * k);
    return undone;
}
