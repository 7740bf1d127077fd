#ifndef RADIX_SORT_H
#define RADIX_SORT_H

#include "core/segments/segments.h"

/* The bits of a record from `high` on are equal in all. Those below `low` do not count. */
struct records {
    uint64_t *items, *spare;
    int64_t count;
    int low, high;
};

static inline void swap_buffers(struct records *records)
{
    uint64_t *items = records->items;
    records->items = records->spare;
    records->spare = items;
}

/* Stable. May swap `items` and `spare`. */
int radix_sort(o3l_call *call, struct records *records);

#endif
