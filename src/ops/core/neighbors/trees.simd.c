#include "trees.h"

struct runs {
    const struct trees *trees;
    run_task *task;
    void *context;
};

static bool same_bytes(const void *a, const void *b, int64_t bytes)
{
    return a == b || memcmp(a, b, (size_t)bytes) == 0;
}

int VARIANT(trees_build)(o3l_call *call, struct trees *trees, const struct search *search)
{
    int64_t items = search->item_count, query_count = search->queries->shape[0];
    struct cloud points = {search->points->data, search->point_splits, DIMS, items};
    struct cloud queries = {search->queries->data, search->query_splits, DIMS, items};
    trees->search = search;
    if (search->forest) {
        trees->points = *(const struct forest *)search->forest;
        queries.dims = trees->points.dims;
        return VARIANT(forest_build)(call, &trees->queries, queries, LEAF_SIZE);
    }

    /* For a few queries, scanning large leaves costs less than splitting them. */
    int64_t leaf_size = search->points->shape[0] / (4 * query_count + 1);
    if (VARIANT(forest_build)(call, &trees->points, points,
                              leaf_size > LEAF_SIZE ? leaf_size : LEAF_SIZE) != O3L_OK)
        return O3L_FAILED;
    if (same_bytes(points.splits, queries.splits, (items + 1) * (int64_t)sizeof(int64_t)) &&
        same_bytes(points.points, queries.points, query_count * DIMS * REAL_BYTES)) {
        trees->queries = trees->points;
        return O3L_OK;
    }
    return VARIANT(forest_build)(call, &trees->queries, queries, LEAF_SIZE);
}

static int visit_runs(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct runs *runs = context;
    const struct trees *trees = runs->trees;
    const int64_t *splits = trees->search->query_splits;
    int64_t item = 0;
    for (int64_t above = trees->queries.tree_count; above - item > 1;) {
        int64_t middle = (item + above) / 2;
        *(splits[middle] <= begin ? &item : &above) = middle;
    }
    for (; splits[item] < end; item++) {
        const struct node *query_root = forest_root(&trees->queries, item);
        int64_t last = splits[item] + query_root->count;
        struct run run = {forest_root(&trees->points, item), query_root,
                          begin > splits[item] ? begin : splits[item], end < last ? end : last};
        if (run.begin < run.end && run.root->count && runs->task(call, runs->context, run))
            return O3L_FAILED;
    }
    return O3L_OK;
}

int VARIANT(for_each_run)(o3l_call *call, const struct trees *trees, int64_t grain, run_task *task,
                          void *context)
{
    int64_t count = trees->search->queries->shape[0];
    /* Few queries among many points may each be much work. */
    if (count < 16 * grain && trees->search->points->shape[0] > 16 * grain)
        grain = grain < MOST_LANES ? grain : MOST_LANES;
    return o3l_parallel_for(call, count, grain, visit_runs, &(struct runs){trees, task, context});
}
