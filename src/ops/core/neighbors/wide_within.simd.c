/* Radius search in more than three dimensions, with one query in each lane. */
#include "core/tree/wide.h"
#include "within_rows.h"

struct lanes {
    const struct trees *trees;
    const struct search_output *output;
    bool filling;
    struct wide_queries queries;
    vec limits;
    int64_t next[LANES], end[LANES]; /* in the output; when counting, `next` counts */
    int64_t work;
};

static void scan_leaf(struct lanes *lanes, const struct node *leaf, lane_set active)
{
    const struct forest *forest = &lanes->trees->points;
    const struct search *search = lanes->trees->search;
    const struct search_output *output = lanes->output;
    vec limits = choose(mask_of(active), lanes->limits, splat(-1));
    ivec found = {0};
    for (int64_t first = leaf->begin, end = first + leaf->count; first < end; first += WIDE_BLOCK) {
        vec distances[WIDE_BLOCK];
        wide_block_distances(lanes->queries, forest, first, distances);
        for (int64_t i = 0; i < WIDE_BLOCK && first + i < end; i++) {
            if (!lanes->filling) {
                found -= distances[i] <= limits;
                continue;
            }
            for (lane_set near = lanes_at_most(distances[i], limits); near; near &= near - 1) {
                int lane = __builtin_ctz(near);
                int64_t place = lanes->next[lane]++;
                if (place >= lanes->end[lane]) /* Another thread has changed the radii. */
                    continue;
                write_indices(output, place, forest->indices + first + i, 1, 1);
                real distance = distances[i][lane];
                if (output->has_distances)
                    write_distances(
                        output, place,
                        &(real){search->request.take_roots ? (real)sqrt(distance) : distance}, 1,
                        1);
            }
        }
    }
    for (int lane = 0; lane < LANES; lane++)
        lanes->next[lane] += found[lane];
}

static int walk(o3l_call *call, struct lanes *lanes, const struct node *root, lane_set active)
{
    int64_t dims = lanes->trees->points.dims;
    struct {
        const struct node *node;
        lane_set lanes;
    } stack[TREE_MAX_DEPTH + 2] = {{root, active}};
    for (int height = 1; height > 0 && active;) {
        const struct node *node = stack[--height].node;
        lane_set near = active & stack[height].lanes &
                        lanes_at_most(wide_box_distance(lanes->queries, node->box), lanes->limits);
        /* Counting whole nodes lets a result that cannot fit be refused early. */
        lane_set whole = 0;
        if (near && !lanes->filling)
            whole = near & lanes_at_most(wide_box_reach(lanes->queries, node->box), lanes->limits);
        for (near &= ~whole; whole; whole &= whole - 1)
            lanes->next[__builtin_ctz(whole)] += node->count;
        int64_t work = dims;
        if (near && node->children) {
            stack[height].node = second_child(node, dims);
            stack[height + 1].node = node->children;
            stack[height].lanes = stack[height + 1].lanes = near;
            height += 2;
        } else if (near) {
            scan_leaf(lanes, node, near);
            work *= node->count;
            for (int lane = 0; lane < LANES; lane++)
                active &= ~((lane_set)(lanes->next[lane] >= lanes->end[lane]) << lane);
        }
        if (o3l_poll_after(call, &lanes->work, work / DIMS) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(wide_within)(o3l_call *call, const struct trees *trees, struct run run, int64_t enough,
                         int64_t *counts, const struct search_output *output)
{
    const struct search *search = trees->search;
    int64_t mark = o3l_mark(call), dims = trees->points.dims;
    vec *axes = o3l_scratch(call, dims, sizeof(vec));
    struct lanes lanes = {.trees = trees,
                          .output = output,
                          .filling = !counts,
                          .queries = queries_in_vectors(axes, dims, search->request.metric)};
    if (!axes)
        return O3L_FAILED;
    for (int64_t first = run.begin; first < run.end; first += LANES) {
        int64_t count = run.end - first < LANES ? run.end - first : LANES;
        const lane_int *queries = trees->queries.indices + first;
        for (int64_t axis = 0; axis < dims; axis++)
            axes[axis] = load(forest_column(&trees->queries, axis) + first);
        lanes.limits = limits_of(trees, queries, count);
        lane_set active = 0;
        for (int lane = 0; lane < count; lane++) {
            lanes.next[lane] = counts ? 0 : output->row_splits[queries[lane]];
            lanes.end[lane] = counts ? enough : output->row_splits[queries[lane] + 1];
            active |= (lane_set)(lanes.next[lane] < lanes.end[lane]) << lane;
        }
        if (walk(call, &lanes, run.root, active) != O3L_OK)
            return O3L_FAILED;
        for (int lane = 0; counts && lane < count; lane++)
            counts[queries[lane]] = smaller(lanes.next[lane], enough);
    }
    o3l_release(call, mark);
    return O3L_OK;
}
