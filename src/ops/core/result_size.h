/* The running size of a result that is counted before it is allocated. It stops the count with a
 * MemoryError once the total cannot fit, which may be long before the count would end. */
#ifndef RESULT_SIZE_H
#define RESULT_SIZE_H

#include <open3dlike/op.h>
#include <stdatomic.h>

/* Start it as {.entry_bytes = ...}. Tasks may share it. */
struct result_size {
    int64_t entry_bytes;
    _Atomic int64_t entries, known_to_fit;
};

/* One atomic addition, so add a piece's entries at a time. Not O3L_OK if they cannot fit. */
static inline int result_size_add(o3l_call *call, struct result_size *size, int64_t entries)
{
    enum { ALWAYS_FITS = 1 << 22 };
    int64_t total = atomic_fetch_add(&size->entries, entries) + entries;
    if (total <= ALWAYS_FITS || total <= size->known_to_fit + size->known_to_fit / 8)
        return O3L_OK;
    /* Memory that is never touched costs nothing, and the host knows the limit. */
    int64_t mark = o3l_mark(call);
    if (!o3l_scratch(call, total, size->entry_bytes))
        return O3L_FAILED;
    o3l_release(call, mark);
    size->known_to_fit = total;
    return O3L_OK;
}

#endif
