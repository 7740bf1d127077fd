#include "trees.h"

#include "core/tree/blocks.h"
#include "index.h"

enum { ENTRIES_PER_TASK = 1 << 18 };

/* With fewer queries, they would not repay the making of blocks. */
enum { MOST_POINTS_PER_QUERY = 8 };

struct query_loop {
    const struct trees *trees;
    int64_t pile_count; /* 0 to search every query of a pile. */
    run_task *run;
    copy_task *copy;
    query_task *unsearched;
    void *context;
};

static bool same_bytes(const void *a, const void *b, int64_t bytes)
{
    return a == b || memcmp(a, b, (size_t)bytes) == 0;
}

static bool has_one_radius(const struct trees *trees, const struct node *node)
{
    const real *radii = trees->search->request.radii;
    const lane_int *queries = trees->queries.indices + node->begin;
    for (int64_t i = 1; radii && i < node->count; i++)
        if (radii[queries[i]] != radii[queries[0]])
            return false;
    return true;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static void list_piles(struct trees *trees, const struct node *node)
{
    if (!node->children)
        return;
    if (is_single_place(node, trees->queries.dims) && has_one_radius(trees, node)) {
        trees->piles[trees->pile_count++] = (struct span){node->begin, node->count};
        return;
    }
    list_piles(trees, node->children);
    list_piles(trees, second_child(node, trees->queries.dims));
}

bool VARIANT(is_self_search)(const struct search *search)
{
    const struct search_layout *layout = &search->layout;
    if (layout->index)
        return !layout->queries.values;
    int64_t split_bytes = (layout->item_count + 1) * (int64_t)sizeof(int64_t);
    return same_bytes(layout->points.splits, layout->queries.splits, split_bytes) &&
           same_bytes(layout->points.values, layout->queries.values,
                      layout->queries.count * layout->dims * REAL_BYTES);
}

static struct cloud cloud_of(const struct search_layout *layout, const struct search_rows *rows)
{
    return (struct cloud){rows->values, rows->splits, layout->dims, layout->item_count};
}

static void start_trees(struct trees *trees, const struct search *search)
{
    *trees = (struct trees){.search = search, .limit = limit_of_radius(search)};
}

static bool suits_blocks(const struct search *search)
{
    return search->layout.dims == DIMS && search->request.k > 1;
}

static int build_with_blocks(o3l_call *call, struct forest *forest, struct cloud cloud)
{
    if (VARIANT(forest_build)(call, forest, cloud, BLOCKED_LEAF_SIZE) != O3L_OK)
        return O3L_FAILED;
    VARIANT(number_leaves)(forest);
    return VARIANT(arrange_blocks)(call, forest, true);
}

int VARIANT(build_point_trees)(o3l_call *call, struct trees *trees, const struct search *search)
{
    const struct search_layout *layout = &search->layout;
    start_trees(trees, search);
    bool wants_blocks = suits_blocks(search) &&
                        layout->points.count <= MOST_POINTS_PER_QUERY * layout->queries.count;
    if (layout->index) {
        const struct forest *stored = index_forest(call, layout->index, layout->dtype);
        if (!stored)
            return O3L_FAILED;
        trees->points = *stored;
        return wants_blocks ? VARIANT(arrange_blocks)(call, &trees->points, false) : O3L_OK;
    }
    if (wants_blocks)
        return build_with_blocks(call, &trees->points, cloud_of(layout, &layout->points));
    /* For a few queries, scanning large leaves costs less than splitting them. */
    int64_t leaf_size = layout->points.count / (4 * layout->queries.count + 1);
    return VARIANT(forest_build)(call, &trees->points, cloud_of(layout, &layout->points),
                                 larger(leaf_size, LEAF_SIZE));
}

static int find_piles(o3l_call *call, struct trees *trees)
{
    const struct search *search = trees->search;
    if (!trees->queries.has_piles)
        return O3L_OK;
    trees->piles = o3l_scratch(call, search->layout.queries.count / LEAF_SIZE, sizeof(struct span));
    if (!trees->piles)
        return O3L_FAILED;
    for (int64_t item = 0; item < search->layout.item_count; item++)
        list_piles(trees, forest_root(&trees->queries, item));
    return O3L_OK;
}

int VARIANT(build_query_trees)(o3l_call *call, struct trees *trees)
{
    const struct search *search = trees->search;
    struct cloud queries = cloud_of(&search->layout, &search->layout.queries);
    if (VARIANT(is_self_search)(search))
        trees->queries = trees->points;
    else if (suits_blocks(search) && search->layout.queries.count > BLOCK_POINTS
                 ? build_with_blocks(call, &trees->queries, queries)
                 : VARIANT(forest_build)(call, &trees->queries, queries, LEAF_SIZE))
        return O3L_FAILED;
    return find_piles(call, trees);
}

int VARIANT(build_plain_trees)(o3l_call *call, struct trees *trees, const struct search *search)
{
    const struct search_layout *layout = &search->layout;
    start_trees(trees, search);
    if (VARIANT(forest_build)(call, &trees->points, cloud_of(layout, &layout->points), LEAF_SIZE))
        return O3L_FAILED;
    trees->queries = trees->points;
    return find_piles(call, trees);
}

int VARIANT(trees_build)(o3l_call *call, struct trees *trees, const struct search *search)
{
    return VARIANT(build_point_trees)(call, trees, search) ||
           VARIANT(build_query_trees)(call, trees);
}

/* The number of the first pile that ends after the position. */
static int64_t pile_from(const struct query_loop *loop, int64_t position)
{
    int64_t low = 0;
    for (int64_t high = loop->pile_count; low < high;) {
        int64_t middle = (low + high) / 2;
        if (loop->trees->piles[middle].begin + loop->trees->piles[middle].count <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Leaves out all of a pile but its first query. */
static int run_between_piles(o3l_call *call, const struct query_loop *loop, struct run run)
{
    for (int64_t p = pile_from(loop, run.begin); p < loop->pile_count && run.begin < run.end; p++) {
        struct span pile = loop->trees->piles[p];
        struct run part = run;
        part.end = smaller(run.end, pile.begin + 1);
        if (part.begin < part.end && loop->run(call, loop->context, part) != O3L_OK)
            return O3L_FAILED;
        run.begin = pile.begin + pile.count;
    }
    return run.begin < run.end ? loop->run(call, loop->context, run) : O3L_OK;
}

static int visit_queries(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct query_loop *loop = context;
    const struct trees *trees = loop->trees;
    const int64_t *splits = trees->search->layout.queries.splits;
    for (int64_t item = o3l_row_of(splits, trees->queries.tree_count, begin); splits[item] < end;
         item++) {
        struct run run = {forest_root(&trees->points, item), forest_root(&trees->queries, item),
                          larger(begin, splits[item]), 0, item};
        run.end = smaller(end, splits[item] + (run.root->count ? run.query_root->count : 0));
        if (loop->run && run_between_piles(call, loop, run) != O3L_OK)
            return O3L_FAILED;
        if (loop->unsearched)
            for (int64_t i = larger(run.begin, run.end); i < smaller(end, splits[item + 1]); i++)
                loop->unsearched(loop->context, trees->queries.indices[i]);
    }
    return O3L_OK;
}

static int copy_within_piles(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct query_loop *loop = context;
    const struct span *piles = loop->trees->piles;
    const lane_int *queries = loop->trees->queries.indices;
    const struct search *search = loop->trees->search;
    for (int64_t p = pile_from(loop, begin); p < loop->pile_count && piles[p].begin < end; p++) {
        int64_t first = piles[p].begin, stop = smaller(end, first + piles[p].count);
        int64_t item = o3l_row_of(search->layout.queries.splits, search->layout.item_count, first);
        if (forest_root(&loop->trees->points, item)->count)
            for (int64_t i = larger(begin, first + 1); i < stop; i++)
                loop->copy(loop->context, queries[first], queries[i]);
    }
    return O3L_OK;
}

int VARIANT(for_each_distinct_run)(o3l_call *call, const struct trees *trees, int64_t grain,
                                   run_task *task, copy_task *copy, void *context)
{
    int64_t count = trees->search->layout.queries.count;
    struct query_loop loop = {trees, copy ? trees->pile_count : 0, task, copy, NULL, context};
    /* Few queries among many points may each be much work. */
    if (count < 16 * grain && trees->search->layout.points.count > 16 * grain)
        grain = smaller(grain, (count / (16 * (int64_t)MOST_LANES) + 1) * MOST_LANES);
    if (o3l_parallel_for(call, count, grain, visit_queries, &loop) != O3L_OK)
        return O3L_FAILED;
    return loop.pile_count ? o3l_parallel_for(call, count, grain, copy_within_piles, &loop)
                           : O3L_OK;
}

int VARIANT(for_each_run)(o3l_call *call, const struct trees *trees, int64_t grain, run_task *task,
                          void *context)
{
    return VARIANT(for_each_distinct_run)(call, trees, grain, task, NULL, context);
}

int VARIANT(for_each_unsearched)(o3l_call *call, const struct trees *trees, query_task *task,
                                 void *context)
{
    struct query_loop loop = {.trees = trees, .unsearched = task, .context = context};
    int64_t k = trees->search->request.k;
    int64_t grain = ENTRIES_PER_TASK / (k == EVERY_POINT ? 16 : clamped(k, 16, ENTRIES_PER_TASK));
    return o3l_parallel_for(call, trees->search->layout.queries.count, grain, visit_queries, &loop);
}
