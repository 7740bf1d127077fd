/* The one place that chooses how a search is done. Every method gives the same result. */
#include "methods.h"

#include "exhaustive.h"
#include "index.h"
#include "within_rows.h"

/* Up to this cap, room for full rows costs less than counting them first. */
enum { MOST_UNCOUNTED = 64 };

/* A tree costs as much as this many scans of the points. */
enum { SCANS_PER_TREE = 4, SCANS_PER_WIDE_TREE = EXHAUSTIVE_LEAST_QUERIES - 1 };

/* So few queries are best taken one by one. Up to the second number, that also goes for those of
 * one nearest point that lie far apart. Rows of a greater k are too long to be padded in one step.
 */
enum { MOST_ALONE = 2, MOST_SCATTERED = 256, MOST_K_ALONE = 1 << 20 };

static bool has_full_rows(const struct search *search, const struct search_output *output)
{
    const struct search_request *request = &search->request;
    if (output->form != RAGGED_ROWS)
        return output->form == PADDED_ROWS;
    return output->may_pad && request->is_sorted &&
           (!has_radius(request) ||
            smaller(request->k, largest_item(&search->layout)) <= MOST_UNCOUNTED);
}

static bool allows_exhaustive(const struct search *search)
{
    const struct search_request *request = &search->request;
    return request->metric == L2 && request->k <= EXHAUSTIVE_MOST_K && !request->radii &&
           !request->drop_coincident &&
           search->layout.queries.count >= EXHAUSTIVE_LEAST_QUERIES * search->layout.item_count;
}

/* Gives the rows of the points if they call for an exhaustive search, and otherwise NULL. */
static int rows_for_exhaustive(o3l_call *call, const struct search_layout *layout,
                               const void **rows)
{
    if (layout->index)
        return index_rows(call, layout->index, layout->dtype, rows);
    bool is_needed = false;
    int status = PICK_VARIANT(sample_dimension, call,
                              layout->dtype)(call, layout->points.values, layout->dims,
                                             layout->points.splits, layout->item_count, &is_needed);
    *rows = is_needed ? layout->points.values : NULL;
    return status;
}

static bool suits_given_order(const struct search *search, const struct search_output *output)
{
    const struct search_request *request = &search->request;
    return request->k == 1 && output->indices->size == search->layout.queries.count &&
           search->layout.dims == DIMS && !request->drop_coincident && !request->radii &&
           !VARIANT(is_self_search)(search);
}

static bool allows_one_by_one(const struct search_request *request)
{
    return !request->drop_coincident && !request->radii && request->k <= MOST_K_ALONE;
}

static bool suits_scan(const struct search_layout *layout)
{
    const int64_t *points = layout->points.splits, *queries = layout->queries.splits;
    int64_t pairs = 0, scans = layout->dims == DIMS ? SCANS_PER_TREE : SCANS_PER_WIDE_TREE;
    for (int64_t item = 0; item < layout->item_count; item++)
        pairs += (points[item + 1] - points[item]) * (queries[item + 1] - queries[item]);
    return !layout->index && pairs <= scans * layout->points.count &&
           layout->queries.count <= MOST_SCATTERED;
}

static int fill_full_rows(o3l_call *call, const struct search *search, struct search_output *output)
{
    if (!output->indices->size)
        return O3L_OK;
    bool may_go_alone = allows_one_by_one(&search->request);
    if (may_go_alone && suits_scan(&search->layout))
        return VARIANT(nearest_one_by_one)(call, search, NULL, output);
    if (allows_exhaustive(search)) {
        struct search with_rows = *search;
        if (rows_for_exhaustive(call, &search->layout, &with_rows.layout.points.values) != O3L_OK)
            return O3L_FAILED;
        if (with_rows.layout.points.values)
            return VARIANT(find_exhaustively)(call, &with_rows, output);
    }
    struct trees trees;
    int64_t query_count = search->layout.queries.count;
    if (VARIANT(build_point_trees)(call, &trees, search) != O3L_OK)
        return O3L_FAILED;
    if (may_go_alone && query_count <= MOST_ALONE)
        return VARIANT(nearest_one_by_one)(call, search, &trees.points, output);
    if (suits_given_order(search, output)) {
        bool is_done = false;
        int status = VARIANT(nearest_in_order)(call, &trees, output, &is_done);
        if (status != O3L_OK || is_done)
            return status;
        if (query_count <= MOST_SCATTERED)
            return VARIANT(nearest_one_by_one)(call, search, &trees.points, output);
    }
    return VARIANT(build_query_trees)(call, &trees) || VARIANT(find_nearest)(call, &trees, output);
}

int VARIANT(search_by_best_method)(o3l_call *call, const struct search *search,
                                   struct search_output *output)
{
    const struct search_request *request = &search->request;
    if (has_full_rows(search, output))
        return (output->form == RAGGED_ROWS && allocate_full_rows(call, output, search)) ||
               fill_full_rows(call, search, output);
    if (!search->layout.queries.count)
        return output->form == RAGGED_ROWS ? allocate_rows(call, output, 0) : O3L_OK;
    struct trees trees;
    if (VARIANT(trees_build)(call, &trees, search) != O3L_OK)
        return O3L_FAILED;
    if (output->form == ROW_LENGTHS)
        return VARIANT(count_within)(call, &trees, request->k, output->lengths);
    if (!request->is_sorted)
        return VARIANT(find_within)(call, &trees, output);
    if (request->k == EVERY_POINT && !request->take_roots && !output->in_scratch &&
        output->distance_dtype == search->layout.dtype)
        return VARIANT(find_and_sort)(call, &trees, output);
    return VARIANT(find_counted_nearest)(call, &trees, output);
}
