#ifndef PREFETCH_H
#define PREFETCH_H

#include "core/simd/simd.h"

enum { LINE_BYTES = 64 };

/* A prefetch may look past the end of an array, but a pointer may not. */
ALWAYS_INLINE void prefetch_at(const void *start, int64_t bytes)
{
    __builtin_prefetch((const void *)((uintptr_t)start + (uintptr_t)bytes)); // NOLINT(*-int-to-ptr)
}

/* At most the first five lines; the processor follows a longer row by itself. */
ALWAYS_INLINE void prefetch_values(const real *values, int64_t count)
{
    int64_t bytes = count * REAL_BYTES;
    prefetch_at(values, 0);
    UNROLLED_FOR (int64_t line = 0; line < 4; line++)
        if (bytes > line * LINE_BYTES + 16)
            prefetch_at(values, (line + 1) * LINE_BYTES);
}

/* Bytes of an array that will be needed soon, and come into the cache bit by bit until then. */
struct lookahead {
    const void *array;
    int64_t next, end;
};

ALWAYS_INLINE void look_ahead(struct lookahead *range, int lines)
{
    if (range->next >= range->end)
        return;
    UNROLLED_FOR (int64_t line = 0; line < lines; line++)
        prefetch_at(range->array, range->next + line * LINE_BYTES);
    range->next += (int64_t)lines * LINE_BYTES;
}

#endif
