/* Finds equal rows of integers by hashing. The representative of a row is the first one equal to
 * it. */
#ifndef REPRESENTATIVES_H
#define REPRESENTATIVES_H

#include "grid.h"

/* For each row of `dims` cells, its representative within its item. Scratch memory, or NULL on
 * failure. */
int32_t *find_representatives(o3l_call *call, const int32_t *cells, int dims,
                              const struct segments *items);

/* Slots below 2^bits, at least 16. Each `round` has another hash function. The cells of a tile,
 * 4 by 4 on the first two axes, share a cache line, which a scan then meets several times in a row.
 * With `coarse`, all cells of a block of 64 on each axis get one slot. */
typedef void hash_kernel(const int32_t *cells, int dims, int64_t count, int bits, int round,
                         bool coarse, int32_t *slots);
DECLARE_VARIANTS(hash_kernel, hash_cells);

#endif
