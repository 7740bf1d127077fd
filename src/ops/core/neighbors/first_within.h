/* The k points of lowest index that are closer than a radius to each query, in any dimension. A row
 * with a NaN or infinite coordinate is near nothing. */
#ifndef FIRST_WITHIN_H
#define FIRST_WITHIN_H

#include <stdbool.h>

#include "core/simd/variants.h"

struct first_within {
    const o3l_array *points, *queries; /* (N, D) and (Q, D), with D > 0 and under 2^31 rows */
    const int64_t *point_splits, *query_splits; /* Valid, and nothing changes them. */
    int64_t item_count;
    double radius;
    int64_t k;
    bool skip_same_index; /* Query i does not find point i. */
    /* A shell lacks the points closer than min_radius, but has all up to core_radius. */
    bool is_shell;
    double min_radius, core_radius;

    int32_t *counts; /* Set for each query. */
    /* Gets rows of `points`, ascending. NULL only counts, and fails once the rows cannot fit. */
    int32_t *rows;
    const int64_t *row_splits; /* The room of each query in `rows`. NULL is k each. */
    /* If given, `rows` has room for k for each worker, and this gets each row that is not empty. */
    void (*visit)(const void *context, int64_t query, const int32_t *row, int64_t count);
    const void *context;
};

typedef int first_within_kernel(o3l_call *call, const struct first_within *search);
DECLARE_VARIANTS(first_within_kernel, find_first_within);

#endif
