/* Finds equal rows of integers by hashing. A row's representative is the first row equal to it. */
#ifndef REPRESENTATIVES_H
#define REPRESENTATIVES_H

#include "grid.h"

/* For each row of `dims` cells, at most 2 * MAX_DIMS, its representative within its item. Scratch
 * memory, or NULL on failure. */
int32_t *find_representatives(o3l_call *call, const int32_t *cells, int dims,
                              const struct segments *items);

/* The same, but a representative gets minus the number of rows that it stands for. */
int32_t *count_equal_rows(o3l_call *call, const int32_t *cells, int dims,
                          const struct segments *items);

struct cell_hash {
    int bits;  /* Slots are below 2^bits, which is at least 16. */
    int round; /* Each has another hash function. */
    /* If positive, all cells of a block of 2^block_bits on each axis get one slot. Otherwise the
     * cells of a tile, 4 by 4 on the first two axes, share a cache line, which a scan then meets
     * several times in a row. */
    int block_bits;
};

typedef void hash_kernel(struct cell_hash hash, const int32_t *cells, int dims, int64_t count,
                         int32_t *slots);
DECLARE_VARIANTS(hash_kernel, hash_cells);

/* Turns the slots from `begin` to `end` into the rows that the table holds there. Appends to
 * `collided` the rows that are not equal to theirs, and returns its new end. */
typedef int32_t *lookup_kernel(const int32_t *table, const int32_t *cells, int dims, int32_t *slots,
                               int64_t begin, int64_t end, int32_t *collided);
DECLARE_VARIANTS(lookup_kernel, look_up_slots);

/* From what find_representatives gives to what count_equal_rows does. Ranges must come in order. */
typedef void count_kernel(int32_t *representatives, int64_t begin, int64_t end);
DECLARE_VARIANTS(count_kernel, count_represented);

/* Runs of equal rows, as a dense scan has. */
struct runs {
    int64_t count;
    int32_t *starts;                  /* and then the number of rows */
    int32_t *cells, *representatives; /* of each run, among the runs */
};

/* Of at least two rows. Sets all but the representatives. The arrays must have room for as many
 * runs as rows. */
typedef void find_runs_kernel(const int32_t *cells, int dims, int64_t count, struct runs *runs);
DECLARE_VARIANTS(find_runs_kernel, find_runs);

/* Gives each row the representative of its run; with `counts`, as count_equal_rows does. */
typedef void expand_kernel(const struct runs *runs, bool counts, int32_t *representatives);
DECLARE_VARIANTS(expand_kernel, expand_runs);

#endif
