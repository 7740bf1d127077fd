#include "core/neighbors/nearest_rows.h"
#include "core/neighbors/within_rows.h"
#include "index.h"

enum { ENTRIES_PER_TASK = 1 << 18 };

ALWAYS_INLINE void pad(const struct search *search, int64_t begin, int64_t end)
{
    int64_t *indices = search->indices->data;
    real *distances = search->distances->data;
    for (int64_t i = begin; i < end; i++) {
        indices[i] = -1;
        distances[i] = INFINITY;
    }
}

static int pad_entries(o3l_call *call, void *search, int64_t begin, int64_t end)
{
    (void)call;
    pad(search, begin, end);
    return O3L_OK;
}

struct padded_rows {
    const struct search *search;
    int64_t k; /* or all points of the item */
};

ALWAYS_INLINE int64_t padded_length(void *context, int64_t query)
{
    const struct padded_rows *rows = context;
    prefetch_entry(rows->search, query * rows->search->k);
    prefetch_entry(rows->search, query * rows->search->k + rows->k - 1);
    return rows->k;
}

ALWAYS_INLINE void store_padded(void *context, struct row row)
{
    const struct padded_rows *rows = context;
    int64_t start = row.query * rows->search->k;
    write_row(rows->search, start, row);
    pad(rows->search, start + row.count, start + rows->k);
}

static int fill_padded(o3l_call *call, void *context, struct run run)
{
    const struct trees *trees = context;
    int64_t k = trees->search->k;
    struct padded_rows rows = {trees->search, k < run.root->count ? k : run.root->count};
    return nearest_rows(call, trees, run,
                        (struct nearest_visitor){padded_length, store_padded, &rows});
}

static void copy_padded(void *context, int64_t from, int64_t to)
{
    const struct search *search = ((const struct trees *)context)->search;
    copy_entries(search, from * search->k, to * search->k, search->k);
}

int VARIANT(find_padded)(o3l_call *call, struct search *search)
{
    bool has_small_item = false;
    for (int64_t item = 0; item < search->item_count; item++)
        has_small_item |= search->point_splits[item + 1] - search->point_splits[item] < search->k;
    struct trees trees;
    if ((has_small_item &&
         o3l_parallel_for(call, search->indices->size, ENTRIES_PER_TASK, pad_entries, search)) ||
        VARIANT(trees_build)(call, &trees, search) != O3L_OK)
        return O3L_FAILED;
    return VARIANT(for_each_distinct_run)(call, &trees, grain_for_rows(search->k), fill_padded,
                                          copy_padded, &trees);
}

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
