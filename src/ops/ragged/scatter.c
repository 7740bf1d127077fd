/* Wide rows are listed by segment, and then gathered. For narrow rows the listing would be most of
 * the work, so they go straight into tables. */
#include "scatter.h"

#include "core/cells/representatives.h"
#include "core/sort/counting_sort.h"
#include "scatter_tables.h"

enum { ROWS_PER_TASK = 1 << 16 };

struct index_copy {
    const o3l_array *index;
    int64_t size;
    int32_t *keys;
};

static int copy_index(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct index_copy copy = *(const struct index_copy *)context;
    bool wide = copy.index->dtype == O3L_I64;
    const void *index = copy.index->data;
    for (int64_t i = begin; i < end; i++) {
        uint32_t key = wide ? (uint32_t)((const int64_t *)index)[i] : ((const uint32_t *)index)[i];
        copy.keys[i] = key < (uint32_t)copy.size ? (int32_t)key : -1;
    }
    return O3L_OK;
}

/* A copy, which no other thread can change between the count and the fill. NULL on failure. */
static int32_t *copy_keys(o3l_call *call, const o3l_array *index, int64_t size)
{
    struct index_copy copy = {index, size, o3l_scratch(call, index->size, sizeof(int32_t))};
    return !copy.keys || o3l_parallel_for(call, index->size, ROWS_PER_TASK, copy_index, &copy)
               ? NULL
               : copy.keys;
}

int segments_of_index(o3l_call *call, struct segments *segments, const o3l_array *index,
                      int64_t size)
{
    const int32_t *keys = copy_keys(call, index, size);
    *segments = (struct segments){size, NULL, NULL};
    return keys ? list_members(call, segments, keys, index->size) : O3L_FAILED;
}

/* Where the segments outnumber the rows, each is numbered by its first row instead. */
int groups_of_index(o3l_call *call, struct segments *groups, const o3l_array *index, int64_t size)
{
    if (size <= 2 * index->size)
        return segments_of_index(call, groups, index, size);
    struct segments all = {1, (int64_t[]){0, index->size}, NULL};
    const int32_t *keys = copy_keys(call, index, size);
    if (!keys || !(keys = find_representatives(call, keys, 1, &all)))
        return O3L_FAILED;
    *groups = (struct segments){index->size, NULL, NULL};
    return list_members(call, groups, keys, index->size);
}

int reduce_by_index(o3l_call *call, struct reduction *reduction, const o3l_array *index)
{
    bool done = !reduction->channels;
    if (!done && index->size && suits_a_table(reduction) &&
        reduce_in_tables(call, reduction, index, &done))
        return O3L_FAILED;
    if (done)
        return O3L_OK;
    if (segments_of_index(call, &reduction->segments, index, reduction->segments.count) != O3L_OK)
        return O3L_FAILED;
    return reduce_segments(call, reduction);
}
