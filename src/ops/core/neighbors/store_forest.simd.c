#include <stdlib.h>

#include "coordinates.h"
#include "core/tree/blocks.h"
#include "index.h"

_Static_assert((int)LEAST_DIMS == (int)DIMS, "padded points suit the kernels");

enum { SMALL_LEAF_SIZE = 96 };
_Static_assert((int)SMALL_LEAF_SIZE <= (int)BLOCKED_LEAF_SIZE,
               "a search can give the leaves blocks");

/* The more axes, the less a box rules out, until the search is an exhaustive one in blocks. */
static int64_t leaf_size_for(int64_t dims)
{
    return dims <= 16 ? SMALL_LEAF_SIZE : 512;
}

static int64_t count_below(const struct node *node, int64_t dims)
{
    return node->children
               ? 2 + count_below(node->children, dims) + count_below(second_child(node, dims), dims)
               : 0;
}

/* Moves all that is below the node to `*next`, depth first. */
static int move_children(o3l_call *call, struct node *node, int64_t dims, char **next)
{
    if (!node->children)
        return O3L_OK;
    node->children = memcpy(*next, node->children, 2 * (size_t)node_bytes(dims));
    *next += 2 * node_bytes(dims);
    return (node->count > O3L_STEPS_PER_POLL && o3l_poll(call)) ||
           move_children(call, node->children, dims, next) ||
           move_children(call, second_child(node, dims), dims, next);
}

static int out_of_memory(o3l_call *call, const struct index *index)
{
    return o3l_fail(call, O3L_NO_MEMORY, "no memory for an index of %lld points",
                    (long long)index->shape[0]);
}

int VARIANT(store_forest)(o3l_call *call, const struct index *index, const void *points,
                          int64_t dims, struct stored_forest *stored)
{
    int64_t node_count = index->item_count;
    struct cloud cloud = {points, index->splits, dims, index->item_count};
    size_t column_bytes = (size_t)forest_stride(index->shape[0]) * sizeof(real);
    struct forest *forest = stored->forest = malloc(sizeof *forest);
    if (!forest || !(stored->columns = malloc((size_t)(dims + 1) * column_bytes + 63)))
        return out_of_memory(call, index);
    real *columns = (real *)((char *)stored->columns + -(uintptr_t)stored->columns % 64);
    if (VARIANT(forest_build_in)(call, forest, cloud, leaf_size_for(dims), columns))
        return O3L_FAILED;

    for (int64_t tree = 0; tree < index->item_count; tree++)
        node_count += count_below(forest_root(forest, tree), dims);
    if (!(stored->nodes = malloc((size_t)((node_count + 1) * node_bytes(dims)))))
        return out_of_memory(call, index);
    int64_t root_bytes = index->item_count * node_bytes(dims);
    forest->roots = memcpy(stored->nodes, forest->roots, (size_t)root_bytes);
    char *next = forest->roots + root_bytes;
    for (int64_t tree = 0; tree < index->item_count; tree++) {
        struct node *root = forest_root(forest, tree);
        if (move_children(call, root, dims, &next) != O3L_OK)
            return O3L_FAILED;
    }
    if (dims == DIMS)
        VARIANT(number_leaves)(forest);
    return O3L_OK;
}

struct unpacking {
    const struct index *index;
    const struct forest *forest;
    real *points;
};

static int unpack_points(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct unpacking *job = context;
    const struct forest *forest = job->forest;
    const int64_t *splits = job->index->splits;
    int64_t dims = job->index->shape[1];
    for (int64_t i = begin, item = o3l_row_of(splits, forest->tree_count, i); i < end; i++) {
        while (splits[item + 1] <= i)
            item++;
        bool is_finite = i < splits[item] + forest_root(forest, item)->count;
        for (int64_t axis = 0; axis < dims; axis++)
            job->points[forest->indices[i] * dims + axis] =
                is_finite ? forest_column(forest, axis)[i] : NAN;
    }
    return O3L_OK;
}

int VARIANT(unpack_forest)(o3l_call *call, const struct index *index, const void *forest,
                           void *points)
{
    return o3l_parallel_for(call, index->shape[0], (1 << 17) / index->shape[1] + 1, unpack_points,
                            &(struct unpacking){index, forest, points});
}
