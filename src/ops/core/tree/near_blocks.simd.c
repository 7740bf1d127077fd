#include "near_blocks.h"

enum { MOST_STEPS = 1024 };

/* Whether the node is done with: each query takes none of its points, or takes all and has counted
 * them. This keeps the count of an exploding result, and a pile of ignored duplicates, from taking
 * quadratic time. */
ALWAYS_INLINE bool is_all_or_nothing(const struct block_walk *walk, const struct node *node,
                                     enum metric metric)
{
    const struct group *group = walk->group;
    lane_set take_all = 0;
    for (int v = 0; v < GROUP_VECTORS; v++) {
        struct vec3 queries = group->queries[v];
        lane_set some = lanes_at_most(box_distance(metric, queries, node->box), group->limits[v]);
        lane_set all = 0;
        if (some && walk->counts)
            all = lanes_at_most(box_reach(metric, queries, node->box), group->limits[v]);
        if (some && walk->drop_coincident) {
            all &= ~lanes_at_most(box_distance(LINF, queries, node->box), splat(0));
            some &= ~lanes_at_most(box_reach(LINF, queries, node->box), splat(0));
        }
        if (some & ~all)
            return false;
        take_all |= all << v * LANES;
    }
    for (; take_all && walk->counts; take_all &= take_all - 1)
        walk->counts[__builtin_ctz(take_all)] += node->count;
    return true;
}

/* These two give the list's new count. */
ALWAYS_INLINE int list_leaf(const struct block_walk *walk, const struct node *leaf, const real *box,
                            struct block_list *list, int count, enum metric metric)
{
    const struct block_boxes *boxes = &walk->forest->block_boxes[leaf->leaf_number];
    int block_count = blocks_of(leaf);
    unsigned blocks = walk->group ? blocks_in_reach(walk->forest, leaf, walk->group->queries,
                                                    walk->group->limits, GROUP_VECTORS, metric)
                                  : (1U << block_count) - 1;
    for (int first = 0; first < larger(block_count, 2 * (int64_t)LANES) && first < LEAF_BLOCKS;
         first += LANES) {
        struct box_gaps gaps = gaps_to_columns(box, boxes->rows[0] + first, LEAF_BLOCKS);
        lane_set near =
            blocks >> first & lanes_at_most(least_distances(metric, gaps), splat(walk->limit));
        ivec skipped = (lane_numbers() + first) * BLOCK_POINTS, rest = leaf->count - skipped;
        ivec is_short = above(splat_int(BLOCK_POINTS), rest);
        UNROLLED_FOR (int row = 0; row < 2 * DIMS; row++)
            store_packed(list->boxes[row] + count, load(boxes->rows[row] + first), near);
        store_packed(list->begins + count, (vec)((uvec)skipped + (lane_uint)leaf->begin), near);
        store_packed(list->sizes + count, choose(is_short, (vec)rest, (vec)splat_int(BLOCK_POINTS)),
                     near);
        count += lane_count(near);
    }
    return count;
}

static int list_plain_leaf(struct block_walk *walk, const struct node *leaf,
                           struct block_list *list, int count, int most)
{
    int block = walk->listed_points / BLOCK_POINTS;
    for (; block < blocks_of(leaf) && count < most; block++, count++) {
        for (int row = 0; row < 2 * DIMS; row++)
            list->boxes[row][count] = leaf->box[row];
        list->begins[count] = block_of(leaf, block).begin;
        list->sizes[count] = block_of(leaf, block).count;
    }
    walk->listed_points = block < blocks_of(leaf) ? block * BLOCK_POINTS : 0;
    return count;
}

ALWAYS_INLINE void list_by(struct block_walk *walk, struct block_list *list, int most,
                           enum metric metric)
{
    const struct node **top = walk->stack + walk->height;
    real box[2 * DIMS + 1], limit = walk->limit;
    memcpy(box, walk->box, sizeof box);
    int count = 0;
    for (int steps = 0; top > walk->stack && count < most && steps < MOST_STEPS; steps++) {
        const struct node *node = *--top;
        if (walk->group && is_all_or_nothing(walk, node, metric))
            continue;
        if (node->children) {
            const struct node *first = node->children, *second = second_child(node, DIMS);
            *top = second;
            top += boxes_distance(metric, box, second->box) <= limit;
            *top = first;
            top += boxes_distance(metric, box, first->box) <= limit;
        } else if (walk->forest->block_boxes) {
            count = list_leaf(walk, node, box, list, count, metric);
        } else {
            count = list_plain_leaf(walk, node, list, count, most);
            top += walk->listed_points != 0;
        }
    }
    walk->height = (int)(top - walk->stack);
    list->count = count;
    for (int row = 0; row < 2 * DIMS; row++)
        store(list->boxes[row] + count, splat(0));
}

void VARIANT(list_blocks)(struct block_walk *walk, struct block_list *list, int most)
{
    WITH_METRIC(walk->metric, list_by, walk, list, most);
}
