#include "pad_rows.h"

#include "core/integers.h"
#include "core/simd/simd.h"

enum { ROWS_AHEAD = 16 };

int64_t VARIANT(pad_rows)(const struct padding *shared, int64_t begin, int64_t end)
{
    const struct padding padding = *shared;
    int64_t row_bytes = padding.columns * padding.item_bytes;
    int64_t reach = (row_bytes + VEC_BYTES - 1) / VEC_BYTES * VEC_BYTES;
    int64_t last_start =
        padding.value_count - (reach + padding.item_bytes - 1) / padding.item_bytes;
    int64_t stop = end - (reach - 1) / row_bytes;

    /* A window on these bytes is the mask for a row of any length, so no branch depends on it. */
    char masks[2 * SHORT_ROW_BYTES];
    memset(masks, -1, (size_t)reach);
    memset(masks + reach, 0, (size_t)reach);

    int64_t row = begin;
    for (; row < stop; row++) {
        int64_t start = padding.splits[row];
        if (start < 0 || start > last_start)
            break;
        int64_t length = clamped(padding.splits[row + 1], start, start + padding.columns) - start;
        int64_t later = clamped(padding.splits[smaller(row + ROWS_AHEAD, end)], 0, last_start);
        const char *from = padding.values + start * padding.item_bytes;
        const char *ahead = padding.values + later * padding.item_bytes;
        const char *mask = masks + reach - length * padding.item_bytes;
        char *to = padding.dense + row * row_bytes;
        __builtin_prefetch(ahead + reach - 1, 0, 2);
        for (int64_t at = 0; at < reach; at += VEC_BYTES) {
            __builtin_prefetch(ahead + at, 0, 2);
            ivec kept = (ivec)load(mask + at);
            store(to + at,
                  (vec)((kept & (ivec)load(from + at)) | (~kept & (ivec)load(padding.blank + at))));
        }
    }
    return row;
}
