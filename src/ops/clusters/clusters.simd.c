/* DBSCAN: flag the core points, link them, attach the border points, and number the clusters. Until
 * then a cluster is known by its lowest core row, which orders clusters as their labels will. */
#include "clusters.h"
#include "dense_points.h"

#include <stdatomic.h>

#include "components.h"

enum { NOISE = INT32_MAX, POINTS_PER_RUN = 1 << 11, ROWS_PER_TASK = 1 << 14 };

struct clusters {
    const struct clustering *clustering;
    struct trees trees;
    struct components components;

    int32_t *first_rows; /* by position: the lowest core row of its cluster, or NOISE */
    int32_t *numbers;    /* by row: 1 at each such row, and then the number of those before it */
    int64_t *task_starts;
    _Atomic int64_t *sizes;
};

static int name_cores(o3l_call *call, void *context, struct run run)
{
    (void)call;
    const struct clusters *clusters = context;
    const int32_t *parents = clusters->components.parents;
    int32_t last_parent = -1, row = NOISE;
    for (int64_t i = run.begin; i < run.end; i++) {
        if (!clusters->components.is_core[i]) {
            clusters->first_rows[i] = NOISE;
            continue;
        }
        if (parents[i] != last_parent) {
            int32_t root = last_parent = parents[i];
            while (parents[root] != root)
                root = parents[root];
            row = (int32_t)clusters->trees.points.indices[root];
        }
        clusters->first_rows[i] = row;
        if (last_parent == i)
            clusters->numbers[row] = 1;
    }
    return O3L_OK;
}

/* Lowers the cluster of each of the `border` points of `leaf` to that of any core point near it. */
ALWAYS_INLINE int attach_leaf(o3l_call *call, const struct clusters *clusters,
                              const struct node *root, const struct node *leaf, leaf_set border,
                              int64_t *work, int64_t dims, enum metric metric)
{
    const struct components *components = &clusters->components;
    int32_t *rows = clusters->first_rows, *own = rows + leaf->begin;
    const struct node *stack[TREE_MAX_DEPTH + 2];
    stack[0] = root;
    for (int height = 1; height;) {
        const struct node *node = stack[--height];
        int32_t summary = summary_of(components, node, dims);
        if (summary == NO_CORES)
            continue;
        leaf_set near = border & near_node(components, leaf, node, dims, metric);
        for (leaf_set rest = summary >= 0 ? near : 0; rest; rest &= rest - 1)
            near &= ~((leaf_set)(own[__builtin_ctz(rest)] <= rows[summary]) << __builtin_ctz(rest));
        if (o3l_poll_after(call, work, LEAF_SIZE * (dims / DIMS)) != O3L_OK)
            return O3L_FAILED;
        if (node->children) {
            for (int side = 0; near && side < 2; side++) {
                stack[height] = side ? node->children : second_child(node, dims);
                height += nodes_are_near(components, leaf, stack[height], dims, metric);
            }
            continue;
        }
        for (; near; near &= near - 1) {
            int point = __builtin_ctz(near);
            leaf_set cores = components->leaf_cores[node->begin] &
                             near_point(components, node, leaf->begin + point, dims, metric);
            while (cores) {
                int32_t core = node->begin + __builtin_ctz(cores);
                own[point] = rows[core] < own[point] ? rows[core] : own[point];
                cores &= ~components->parts[core];
            }
        }
    }
    return O3L_OK;
}

static int attach_borders(o3l_call *call, void *context, struct run run)
{
    const struct clusters *clusters = context;
    const struct forest *forest = &clusters->trees.points;
    struct path path = {.nodes = {run.root}};
    int64_t work = 0;
    for (const struct node *leaf; (leaf = next_leaf(&path, run, forest->dims));) {
        leaf_set border = whole_leaf(leaf) & ~clusters->components.leaf_cores[leaf->begin];
        if (border && WITH_SPACE(forest, clusters->components.metric, attach_leaf, call, clusters,
                                 run.root, leaf, border, &work))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int number_within_task(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct clusters *clusters = context;
    int32_t count = 0, *numbers = clusters->numbers;
    for (int64_t row = begin; row < end; row++) {
        int32_t starts_cluster = numbers[row];
        numbers[row] = count;
        count += starts_cluster;
    }
    clusters->task_starts[begin / ROWS_PER_TASK + 1] = count;
    return O3L_OK;
}

/* In the order of the tree a cluster comes in long stretches, and each costs one atomic addition.
 */
static int write_labels(o3l_call *call, void *context, struct run run)
{
    (void)call;
    const struct clusters *clusters = context;
    const int32_t *first_rows = clusters->first_rows;
    const lane_int *rows = clusters->trees.points.indices;
    int64_t *labels = clusters->clustering->labels;
    for (int64_t i = run.begin; i < run.end;) {
        int64_t start = i, first = first_rows[i], label = -1;
        if (first != NOISE)
            label = clusters->task_starts[first / ROWS_PER_TASK] + clusters->numbers[first];
        for (; i < run.end && first_rows[i] == first; i++)
            labels[rows[i]] = label;
        if (label >= 0)
            atomic_fetch_add_explicit(&clusters->sizes[label], i - start, memory_order_relaxed);
    }
    bool *is_core = clusters->clustering->is_core;
    for (int64_t i = run.begin; is_core && i < run.end; i++)
        is_core[rows[i]] = clusters->components.is_core[i];
    return O3L_OK;
}

static void label_as_noise(void *context, int64_t row)
{
    const struct clustering *clustering = ((struct clusters *)context)->clustering;
    clustering->labels[row] = -1;
    if (clustering->is_core)
        clustering->is_core[row] = false;
}

static int number_clusters(o3l_call *call, struct clusters *clusters, int64_t count)
{
    int64_t tasks = pieces_of(count, ROWS_PER_TASK);
    int64_t *starts = clusters->task_starts = o3l_scratch(call, tasks + 1, sizeof *starts);
    if (!starts || o3l_parallel_for(call, count, ROWS_PER_TASK, number_within_task, clusters))
        return O3L_FAILED;
    starts[0] = 0;
    for (int64_t task = 0; task < tasks; task++)
        starts[task + 1] += starts[task];
    o3l_array *sizes =
        o3l_output_1d(call, clusters->clustering->sizes_result, O3L_I64, starts[tasks]);
    if (!sizes || o3l_zero(call, sizes->data, sizes->size * (int64_t)sizeof(int64_t)))
        return O3L_FAILED;
    clusters->sizes = sizes->data;
    return VARIANT(for_each_run)(call, &clusters->trees, ROWS_PER_TASK, write_labels, clusters) ||
           VARIANT(for_each_unsearched)(call, &clusters->trees, label_as_noise, clusters);
}

int VARIANT(find_clusters)(o3l_call *call, const struct clustering *clustering)
{
    const struct search *search = &clustering->search;
    struct clusters clusters = {.clustering = clustering};
    int64_t count = search->layout.points.count;
    struct trees *trees = &clusters.trees;
    if (VARIANT(build_plain_trees)(call, trees, search) != O3L_OK)
        return O3L_FAILED;
    bool *is_core = o3l_scratch(call, count, sizeof *is_core);
    clusters.first_rows = o3l_scratch(call, count, sizeof(int32_t));
    clusters.numbers = o3l_scratch_zeroed(call, count, sizeof(int32_t));
    clusters.components = (struct components){.forest = &trees->points,
                                              .metric = search->request.metric,
                                              .limit = trees->limit,
                                              .is_core = is_core};
    /* With two, a point that is not core has no neighbour. */
    bool has_borders = clustering->min_points > 2;
    return !is_core || !clusters.first_rows || !clusters.numbers ||
           VARIANT(find_dense_points)(call, trees, clustering->min_points, is_core) ||
           VARIANT(link_cores)(call, &clusters.components) ||
           VARIANT(for_each_run)(call, trees, ROWS_PER_TASK, name_cores, &clusters) ||
           (has_borders &&
            VARIANT(for_each_run)(call, trees, POINTS_PER_RUN, attach_borders, &clusters)) ||
           number_clusters(call, &clusters, count);
}
