#include "find_sorted.h"

#include "core/neighbors/nearest_rows.h"
#include "core/neighbors/within_rows.h"

ALWAYS_INLINE int64_t sorted_length(void *context, int64_t query)
{
    const struct search *search = context;
    return search->row_splits[query + 1] - search->row_splits[query];
}

ALWAYS_INLINE void store_sorted(void *context, struct row row)
{
    const struct search *search = context;
    write_row(search, search->row_splits[row.query], row);
}

static int fill_sorted(o3l_call *call, void *context, struct run run)
{
    const struct trees *trees = context;
    return nearest_rows(
        call, trees, run,
        (struct nearest_visitor){sorted_length, store_sorted, (void *)trees->search});
}

static void copy_sorted(void *context, int64_t from, int64_t to)
{
    copy_row(((const struct trees *)context)->search, from, to);
}

/* Once a row's length is known, it is that many nearest points. */
int VARIANT(find_sorted)(o3l_call *call, struct search *search)
{
    struct trees trees;
    int64_t query_count = search->queries->shape[0], *splits = search->row_splits;
    if (VARIANT(trees_build)(call, &trees, search) != O3L_OK ||
        VARIANT(allocate_within)(call, &trees, search) != O3L_OK)
        return O3L_FAILED;
    int64_t grain = grain_for_rows(splits[query_count] / (query_count + 1));
    return VARIANT(for_each_distinct_run)(call, &trees, grain, fill_sorted, copy_sorted, &trees);
}

int VARIANT(find_counts)(o3l_call *call, struct search *search)
{
    struct trees trees;
    return VARIANT(trees_build)(call, &trees, search) ||
           VARIANT(count_within)(call, &trees, INT64_MAX, search->indices->data);
}
