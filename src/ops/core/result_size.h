/* The running size of a result that is counted before it is allocated. It stops the count with a
 * MemoryError once the total cannot fit, which may be long before the count would end. */
#ifndef RESULT_SIZE_H
#define RESULT_SIZE_H

#include <inttypes.h>
#include <open3dlike/op.h>
#include <stdatomic.h>

/* Start it as {.entry_bytes = ...}. Tasks may share it. */
struct result_size {
    int64_t entry_bytes;
    _Atomic int64_t entries;
};

/* One atomic addition, so add a piece's entries at a time. Not O3L_OK if they cannot fit. */
static inline int result_size_add(o3l_call *call, struct result_size *size, int64_t entries)
{
    int64_t total = atomic_fetch_add(&size->entries, entries) + entries, bytes;
    if (!__builtin_mul_overflow(total, size->entry_bytes, &bytes) && o3l_could_hold(call, bytes))
        return O3L_OK;
    return o3l_fail(call, O3L_NO_MEMORY,
                    "cannot allocate the result, of at least %" PRId64 " entries of %" PRId64
                    " bytes",
                    total, size->entry_bytes);
}

#endif
