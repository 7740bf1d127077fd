/* The nearest points of a run of queries, row by row. */
#ifndef NEAREST_ROWS_H
#define NEAREST_ROWS_H

#include "core/tree/nearest.h"
#include "trees.h"
#include "write_rows.h"

/* Nearest first, `step` apart. */
struct row {
    int64_t query, count, step;
    real *distances;
    lane_int *indices;
};

/* Rows of one length in an output. That of a query begins at origin + query * length. */
struct even_rows {
    const struct search_output *output;
    int64_t origin, length;
    int64_t k; /* how many neighbours each query wants */
};

struct nearest_visitor {
    /* How many neighbours a query wants at most: from 0 to the number of points in its item. */
    int64_t (*length)(void *context, int64_t query);
    /* Gets each row for which that is not 0. */
    void (*visit)(void *context, struct row row);
    void *context;
    /* If given, it stands for `length`, and most rows that find k are written to it with no visit.
     */
    const struct even_rows *even_rows;
    /* Hints, which spare work. */
    bool prefers_dense_rows; /* with a step of 1 */
    bool ignores_distances;
};

/* The size of a task, in queries, for rows of about this length. */
ALWAYS_INLINE int64_t grain_for_rows(int64_t length)
{
    enum { NEIGHBORS_PER_TASK = 1 << 15, MOST_QUERIES_PER_TASK = 1024 };
    int64_t grain = NEIGHBORS_PER_TASK / (length + 1) + 1;
    return grain <= MOST_LANES             ? grain
           : grain < MOST_QUERIES_PER_TASK ? grain / MOST_LANES * MOST_LANES
                                           : MOST_QUERIES_PER_TASK;
}

int VARIANT(nearest_rows)(o3l_call *call, const struct trees *trees, struct run run,
                          struct nearest_visitor visitor);

/* Copies a row to the output, from `start` on. */
ALWAYS_INLINE void write_row(const struct search_output *output, int64_t start, struct row row)
{
    write_indices(output, start, row.indices, row.count, row.step);
    if (output->has_distances)
        write_distances(output, start, row.distances, row.count, row.step);
}

#endif
