/* Only the queries get a tree. The points are filtered down it: each node keeps, from its parent's
 * list, those near its box. Filtering keeps the order of the indices, so a query scans its leaf's
 * list until it has k, and nothing is sorted.
 *
 * For the threads, the tree is cut into subtrees. First each chunk of the points is filtered down
 * to the subtrees, and then each subtree joins its shares of the chunks and goes on. An item
 * of few queries is one subtree, which takes chunk after chunk until all its rows are full. */
#include "first_within.h"

#include "core/result_size.h"
#include "point_list.h"

enum {
    QUERIES_PER_LEAF = 32,
    FEW_QUERIES = 128,
    UNFILTERED_QUERIES = 4, /* Filtering a list costs about as much as scanning it for so many. */
    QUERIES_PER_SUBTREE = 2048,
    SUBTREES_PER_ITEM = 512,
    POINTS_PER_CHUNK = 4096,
    LONG_LIST = 1024,
    /* A list is kept only if it is a quarter shorter than its parent's, and (4/3)^75 > 2^31. */
    MOST_LISTS = 78
};

/* The points of one chunk that are near one subtree. */
struct share {
    const uint16_t *offsets;
    int64_t count;
};

struct plan {
    const struct first_within *search;
    struct forest queries;
    real limit;     /* the greatest squared distance that counts */
    real hole[2];   /* Those from the first up to the second do not. A ball has two zeros. */
    int64_t enough; /* So many points that are near a query give it a full row. */
    /* Row splits over the items. An item of few points or queries has no shared chunks. */
    int64_t *subtree_splits, *chunk_splits, *share_splits;
    const struct node **subtrees;
    struct share *shares;           /* by item, chunk and subtree */
    struct descent *chunk_descents; /* of each worker */
    struct result_size size;
};

/* One list on its way down from one node. */
struct descent {
    _Alignas(64) struct plan *plan;
    int64_t stop_size;        /* A node of up to so many queries ends the descent. */
    struct share *next_share; /* NULL below the subtrees */
    int64_t first_point, work, full_rows;
    real *point;
    lane_int *hits;
    struct point_list lists[MOST_LISTS];
};

static int64_t length_of(const int64_t *splits, int64_t item)
{
    return splits[item + 1] - splits[item];
}

static int64_t subtree_size(const struct first_within *search, int64_t item)
{
    int64_t queries = length_of(search->query_splits, item);
    if (queries <= FEW_QUERIES)
        return FEW_QUERIES;
    int64_t size = QUERIES_PER_SUBTREE * queries / (length_of(search->point_splits, item) + 1);
    return larger(clamped(size, QUERIES_PER_LEAF, QUERIES_PER_SUBTREE),
                  queries / SUBTREES_PER_ITEM);
}

ALWAYS_INLINE int64_t scan_list(const struct descent *descent, struct point_list list,
                                int64_t position, int64_t wanted, bool has_hole, int64_t dims)
{
    const struct plan *plan = descent->plan;
    const real *restrict query = plan->queries.columns + position;
    lane_int *restrict hits = descent->hits;
    lane_int own = plan->search->skip_same_index ? plan->queries.indices[position] : -1;
    int64_t count = 0, query_stride = plan->queries.stride;
    vec limit = splat(plan->limit);
    for (int64_t first = 0; first < list.count && count < wanted; first += LIST_STEP) {
        UNROLLED_FOR (int64_t part = 0; part < LIST_STEP; part += LANES) {
            const real *columns = list.columns + first + part;
            vec sum = {0}, indices = load(columns + dims * list.stride);
            for (int64_t axis = 0; axis < dims; axis++) {
                vec step = load(columns + axis * list.stride) - query[axis * query_stride];
                sum = axis ? sum + step * step : step * step;
            }
            lane_set inside = lanes_at_most(sum, limit) & ~lanes_of((ivec)indices == own);
            if (has_hole)
                inside &= ~lanes_of((sum >= plan->hole[0]) & (sum < plan->hole[1]));
            store_packed(hits + count, indices, inside);
            count += lane_count(inside);
        }
    }
    return smaller(count, wanted);
}

static int64_t row_start(const struct first_within *search, int64_t query)
{
    return search->row_splits ? search->row_splits[query] : query * search->k;
}

static int search_leaf(o3l_call *call, struct descent *descent, const struct node *leaf,
                       struct point_list list)
{
    struct plan *plan = descent->plan;
    const struct first_within *search = plan->search;
    int64_t dims = plan->queries.dims, end = (int64_t)leaf->begin + leaf->count, total = 0;
    for (int64_t position = leaf->begin; position < end; position++) {
        int64_t query = plan->queries.indices[position];
        __builtin_prefetch(search->counts + query, 1);
        if (search->rows && !search->visit)
            __builtin_prefetch(search->rows + row_start(search, query), 1);
    }
    for (int64_t position = leaf->begin; position < end; position++) {
        int64_t query = plan->queries.indices[position], wanted = search->k;
        if (search->row_splits)
            wanted = smaller(wanted, length_of(search->row_splits, query));
        int64_t found = search->counts[query];
        wanted -= found;
        int64_t count = plan->hole[1] > 0 ? scan_list(descent, list, position, wanted, true, dims)
                        : dims == DIMS    ? scan_list(descent, list, position, wanted, false, DIMS)
                                          : scan_list(descent, list, position, wanted, false, dims);
        search->counts[query] = (int32_t)(found + count);
        descent->full_rows += count && count == wanted;
        total += count;
        if (search->rows) {
            int32_t *restrict row =
                search->rows +
                (search->visit ? call->worker * search->k : row_start(search, query) + found);
            const lane_int *restrict hits = descent->hits;
            for (int64_t i = 0; i < count; i++)
                row[i] = (int32_t)hits[i];
            if (search->visit && count)
                search->visit(search->context, query, row, count);
        }
        if (o3l_poll_after(call, &descent->work, list.count * dims / 16) != O3L_OK)
            return O3L_FAILED;
    }
    return search->rows ? O3L_OK : result_size_add(call, &plan->size, total);
}

static int store_share(o3l_call *call, struct descent *descent, struct point_list list)
{
    const lane_int *indices = list_indices(&list, descent->plan->queries.dims);
    uint16_t *offsets = NULL;
    if (list.count && !(offsets = o3l_scratch(call, list.count, sizeof *offsets)))
        return O3L_FAILED;
    for (int64_t i = 0; i < list.count; i++)
        offsets[i] = (uint16_t)(indices[i] - descent->first_point);
    *descent->next_share++ = (struct share){offsets, list.count};
    return O3L_OK;
}

static void filter(const struct descent *descent, struct point_list *kept, struct point_list from,
                   const real *box)
{
    const struct plan *plan = descent->plan;
    int64_t dims = plan->queries.dims, enough = larger(plan->enough, 1);
    real squared_diagonal = 0;
    for (int64_t axis = 0; axis < dims; axis++)
        squared_diagonal += (box[dims + axis] - box[axis]) * (box[dims + axis] - box[axis]);
    if (dims != DIMS)
        list_filter(kept, from, box, plan->limit, plan->hole[1], enough, dims);
    else if (squared_diagonal / 4 <= plan->limit)
        list_filter(kept, from, box, plan->limit, plan->hole[1], enough, DIMS);
    else /* No point is near all of so large a box. */
        list_filter(kept, from, box, plan->limit, 0, 0, DIMS);
    int64_t pile = kept->count > LONG_LIST + 2 * enough ? list_find_pile(kept, dims) : -1;
    if (pile >= 0)
        list_thin_pile(kept, pile, enough, descent->point, dims);
}

/* lists[level] is the list of the parent, and has at most `capacity` points. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree. */
static int descend(o3l_call *call, struct descent *descent, const struct node *node, int level,
                   int64_t capacity)
{
    int64_t dims = descent->plan->queries.dims;
    struct point_list *from = &descent->lists[level], *kept = from + 1;
    if (!descent->next_share && node->count <= UNFILTERED_QUERIES)
        return search_leaf(call, descent, node, *from);
    if (!kept->columns && list_allocate(call, kept, capacity, dims) != O3L_OK)
        return O3L_FAILED;
    filter(descent, kept, *from, node->box);
    if (o3l_poll_after(call, &descent->work, from->count * dims / 16) != O3L_OK)
        return O3L_FAILED;
    if (node->count <= descent->stop_size)
        return descent->next_share ? store_share(call, descent, *kept)
                                   : search_leaf(call, descent, node, *kept);
    if (4 * kept->count < 3 * from->count) {
        capacity = 3 * capacity / 4;
        level++;
    }
    return descend(call, descent, node->children, level, capacity) ||
           descend(call, descent, second_child(node, dims), level, capacity);
}

static int start_descent(o3l_call *call, struct descent *descent, struct plan *plan,
                         int64_t capacity)
{
    int64_t dims = plan->queries.dims;
    *descent = (struct descent){.plan = plan, .stop_size = QUERIES_PER_LEAF};
    descent->point = o3l_scratch(call, dims, sizeof(real));
    descent->hits =
        o3l_scratch(call, smaller(capacity, plan->enough) + LIST_STEP + LANES, sizeof(lane_int));
    return descent->point && descent->hits ? list_allocate(call, descent->lists, capacity, dims)
                                           : O3L_FAILED;
}

static void load_points(struct descent *descent, int64_t place, int64_t first,
                        const uint16_t *offsets, int64_t count)
{
    const real *points = descent->plan->search->points->data;
    int64_t dims = descent->plan->queries.dims;
    if (dims == DIMS && offsets)
        list_load(descent->lists, place, points, first, offsets, count, DIMS);
    else if (dims == DIMS)
        list_load(descent->lists, place, points, first, NULL, count, DIMS);
    else
        list_load(descent->lists, place, points, first, offsets, count, dims);
    list_end(descent->lists, place + count, dims);
}

static int share_chunk(o3l_call *call, void *context, int64_t chunk, int64_t end)
{
    (void)end;
    struct plan *plan = context;
    const struct first_within *search = plan->search;
    struct descent *descent = &plan->chunk_descents[call->worker];
    if (!descent->plan && start_descent(call, descent, plan, POINTS_PER_CHUNK) != O3L_OK)
        return O3L_FAILED;
    int64_t item = o3l_row_of(plan->chunk_splits, search->item_count, chunk);
    chunk -= plan->chunk_splits[item];
    descent->stop_size = subtree_size(search, item);
    descent->first_point = search->point_splits[item] + chunk * POINTS_PER_CHUNK;
    descent->next_share =
        plan->shares + plan->share_splits[item] + chunk * length_of(plan->subtree_splits, item);
    load_points(descent, 0, descent->first_point, NULL,
                smaller(search->point_splits[item + 1] - descent->first_point, POINTS_PER_CHUNK));
    return descend(call, descent, forest_root(&plan->queries, item), 0, POINTS_PER_CHUNK);
}

static int search_shares(o3l_call *call, struct plan *plan, int64_t item, int64_t subtree)
{
    int64_t first = plan->search->point_splits[item], chunks = length_of(plan->chunk_splits, item);
    int64_t step = length_of(plan->subtree_splits, item), count = 0;
    const struct share *shares =
        plan->shares + plan->share_splits[item] + (subtree - plan->subtree_splits[item]);
    for (int64_t chunk = 0; chunk < chunks; chunk++)
        count += shares[chunk * step].count;
    struct descent descent;
    if (start_descent(call, &descent, plan, count) != O3L_OK)
        return O3L_FAILED;
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        struct share share = shares[chunk * step];
        load_points(&descent, descent.lists->count, first + chunk * POINTS_PER_CHUNK, share.offsets,
                    share.count);
    }
    return descend(call, &descent, plan->subtrees[subtree], 0, count);
}

static int search_chunks(o3l_call *call, struct plan *plan, int64_t item, int64_t subtree)
{
    const struct node *node = plan->subtrees[subtree];
    int64_t first = plan->search->point_splits[item], end = plan->search->point_splits[item + 1];
    int64_t capacity = smaller(end - first, POINTS_PER_CHUNK);
    struct descent descent;
    if (start_descent(call, &descent, plan, capacity) != O3L_OK)
        return O3L_FAILED;
    for (; first < end && descent.full_rows < node->count; first += POINTS_PER_CHUNK) {
        load_points(&descent, 0, first, NULL, smaller(end - first, POINTS_PER_CHUNK));
        if (descend(call, &descent, node, 0, capacity) != O3L_OK)
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int search_subtrees(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    struct plan *plan = context;
    int64_t item = o3l_row_of(plan->subtree_splits, plan->search->item_count, begin);
    for (int64_t subtree = begin; subtree < end; subtree++) {
        while (plan->subtree_splits[item + 1] <= subtree)
            item++;
        int64_t mark = o3l_mark(call);
        if (length_of(plan->chunk_splits, item) ? search_shares(call, plan, item, subtree)
                                                : search_chunks(call, plan, item, subtree))
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

/* Counts an item's subtrees, and lists them in the order of a descent if given room. */
static int64_t list_subtrees(const struct plan *plan, int64_t item, const struct node **subtrees)
{
    const struct node *stack[TREE_MAX_DEPTH + 2] = {forest_root(&plan->queries, item)};
    int64_t count = 0, size = subtree_size(plan->search, item);
    for (int height = stack[0]->count > 0; height > 0;) {
        const struct node *node = stack[--height];
        if (node->count > size) {
            stack[height++] = second_child(node, plan->queries.dims);
            stack[height++] = node->children;
            continue;
        }
        if (subtrees)
            subtrees[count] = node;
        count++;
    }
    return count;
}

static int divide_work(o3l_call *call, struct plan *plan)
{
    int64_t items = plan->search->item_count;
    if (!(plan->subtree_splits = o3l_scratch_zeroed(call, 3 * (items + 1), sizeof(int64_t))))
        return O3L_FAILED;
    plan->chunk_splits = plan->subtree_splits + items + 1;
    plan->share_splits = plan->chunk_splits + items + 1;
    for (int64_t item = 0; item < items; item++) {
        int64_t subtrees = list_subtrees(plan, item, NULL);
        int64_t points = length_of(plan->search->point_splits, item);
        /* Shared chunks are joined in one list, which gives a visitor its rows whole. */
        bool shares = subtrees > 1 || (subtrees == 1 && plan->search->visit);
        int64_t chunks =
            shares && points > POINTS_PER_CHUNK ? (points - 1) / POINTS_PER_CHUNK + 1 : 0;
        plan->subtree_splits[item + 1] = plan->subtree_splits[item] + subtrees;
        plan->chunk_splits[item + 1] = plan->chunk_splits[item] + chunks;
        plan->share_splits[item + 1] = plan->share_splits[item] + chunks * subtrees;
    }
    plan->subtrees = (const struct node **)o3l_scratch(call, plan->subtree_splits[items],
                                                       sizeof(const struct node *));
    plan->shares = o3l_scratch(call, plan->share_splits[items], sizeof(struct share));
    plan->chunk_descents = o3l_scratch_zeroed(call, call->worker_count, sizeof(struct descent));
    if (!plan->subtrees || !plan->shares || !plan->chunk_descents)
        return O3L_FAILED;
    for (int64_t item = 0; item < items; item++)
        list_subtrees(plan, item, plan->subtrees + plan->subtree_splits[item]);
    return O3L_OK;
}

int VARIANT(find_first_within)(o3l_call *call, const struct first_within *search)
{
    int64_t items = search->item_count, query_count = search->queries->shape[0];
    int64_t point_count = search->points->shape[0];
    real radius = (real)search->radius;
    struct plan plan = {.search = search,
                        .limit = next_real(radius * radius, -1),
                        .enough = smaller(search->k, point_count) + search->skip_same_index,
                        .size = {.entry_bytes = sizeof(int32_t) + 2 * sizeof(int64_t)}};
    if (search->is_shell) {
        real core = (real)search->core_radius, inner = (real)search->min_radius;
        plan.limit = core * core > plan.limit ? core * core : plan.limit;
        if (inner > core) {
            plan.hole[0] = next_real(core * core, INFINITY);
            plan.hole[1] = inner * inner;
        }
    }
    struct cloud queries = {search->queries->data, search->query_splits, search->queries->shape[1],
                            items};
    if (o3l_zero(call, search->counts, query_count * (int64_t)sizeof(int32_t)) != O3L_OK ||
        VARIANT(forest_build)(call, &plan.queries, queries, QUERIES_PER_LEAF) != O3L_OK ||
        divide_work(call, &plan) != O3L_OK ||
        o3l_parallel_for(call, plan.chunk_splits[items], 1, share_chunk, &plan) != O3L_OK)
        return O3L_FAILED;
    int64_t subtrees = plan.subtree_splits[items];
    int64_t grain = QUERIES_PER_SUBTREE * subtrees / (query_count + point_count + 1) + 1;
    return o3l_parallel_for(call, subtrees, grain, search_subtrees, &plan);
}
