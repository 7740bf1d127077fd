/* Normals that are found when a pair first needs them, and kept for the next. Several threads may
 * fill them at once: a normal counts only once its stamp is the current one. */
#ifndef KEPT_NORMALS_H
#define KEPT_NORMALS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "core/solvers/geometry.h"

enum { NEVER_FOUND = 0, BEING_WRITTEN = -1, FIRST_STAMP = 1 };

struct kept_normals {
    struct xyz *normals;
    _Atomic int32_t *stamps;
    int32_t stamp;
};

static inline bool has_normal(const struct kept_normals *kept, int64_t row)
{
    return atomic_load_explicit(&kept->stamps[row], memory_order_acquire) == kept->stamp;
}

/* Every thread finds the same normal, so only the first needs to write it. */
static inline void keep_normal(const struct kept_normals *kept, int64_t row, struct xyz normal)
{
    int32_t old = kept->stamps[row];
    if (old == kept->stamp || old == BEING_WRITTEN ||
        !atomic_compare_exchange_strong(&kept->stamps[row], &old, BEING_WRITTEN))
        return;
    kept->normals[row] = normal;
    atomic_store_explicit(&kept->stamps[row], kept->stamp, memory_order_release);
}

/* Only while no other thread uses them. */
static inline void forget_normals(struct kept_normals *kept)
{
    kept->stamp = kept->stamp % INT32_MAX + 1;
}

#endif
