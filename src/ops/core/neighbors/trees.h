/* The trees of a search. The queries get one too, only for its order: queries that follow each
 * other in it are close, so they can share a walk through the tree of the points. */
#ifndef TREES_H
#define TREES_H

#include "core/simd/arithmetic.h"
#include "core/tree/distance.h"
#include "search.h"

enum { LEAF_SIZE = 32 }; /* A leaf of queries never has more. */

struct trees {
    const struct search *search;
    struct forest points, queries;
    struct span *piles; /* Long runs of queries with one place and one radius, in order. */
    int64_t pile_count;
};

/* Queries of one item, by their positions in the queries' forest. */
struct run {
    const struct node *root, *query_root; /* Neither is empty. */
    int64_t begin, end, item;
};

typedef int run_task(o3l_call *call, void *context, struct run run);

/* Whether the queries are the points, and so can share their trees. */
bool VARIANT(is_self_search)(const struct search *search);

/* The first half of trees_build, which takes the result as the search's `forest`. */
int VARIANT(build_point_trees)(o3l_call *call, struct forest *forest, const struct search *search);

int VARIANT(trees_build)(o3l_call *call, struct trees *trees, const struct search *search);

/* In parallel, in runs of up to `grain`, over all queries that are finite and have points. */
int VARIANT(for_each_run)(o3l_call *call, const struct trees *trees, int64_t grain, run_task *task,
                          void *context);

typedef void copy_task(void *context, int64_t from_query, int64_t to_query);

/* The same, but of each pile only the first query is sure to be in a run. Afterwards `copy` gives
 * its results to the others, so identical queries cost one search. */
int VARIANT(for_each_distinct_run)(o3l_call *call, const struct trees *trees, int64_t grain,
                                   run_task *task, copy_task *copy, void *context);

typedef void query_task(void *context, int64_t query);

/* In parallel, over the queries that are in no run: not finite, or of an item without points. */
int VARIANT(for_each_unsearched)(o3l_call *call, const struct trees *trees, query_task *task,
                                 void *context);

/* The greatest square whose root is within the radius, so that a distance that one search returns
 * is inside when it is the radius of another. */
ALWAYS_INLINE vec squared_limits(vec radii)
{
    vec square = radii * radii, next = (vec)((uvec)square + 1);
    return choose(square_root(next) <= radii, next,
                  (vec)((ivec)square + (square_root(square) > radii)));
}

/* The greatest distance that counts, as the metric measures it. Negative if there is none. */
ALWAYS_INLINE vec limits_of_radii(const struct search *search, vec radii)
{
    vec limits = search->euclidean      ? squared_limits(radii)
                 : search->metric == L2 ? radii * radii
                                        : radii;
    if (search->include_boundary)
        return limits;
    /* Below x is at most the float before x. */
    return choose(limits > 0, (vec)((uvec)limits - 1), splat(-1));
}

/* For up to LANES queries. */
ALWAYS_INLINE vec limits_of(const struct search *search, const lane_int *queries, int64_t count)
{
    vec radii = splat((real)search->radius);
    for (int lane = 0; search->radii && lane < count; lane++)
        radii[lane] = ((const real *)search->radii)[queries[lane]];
    return limits_of_radii(search, radii);
}

ALWAYS_INLINE bool is_finite_query(const struct search *search, int64_t query)
{
    int64_t dims = search->queries->shape[1];
    for (int64_t i = query * dims; i < (query + 1) * dims; i++)
        if (!isfinite(((const real *)search->queries->data)[i]))
            return false;
    return true;
}

/* Rows are short, so whole vectors spare them the set-up of a vectorised loop. */
#define CONVERT_ROW(type, to, vector_type, from, count, step)                                      \
    do {                                                                                           \
        typedef type converted __attribute__((vector_size(LANES * sizeof(type))));                 \
        __auto_type row = (type *)(to);                                                            \
        int64_t i = 0;                                                                             \
        for (; (step) == 1 && i + LANES <= (count); i += LANES) {                                  \
            converted some = __builtin_convertvector((vector_type)load((from) + i), converted);    \
            memcpy(row + i, &some, sizeof some);                                                   \
        }                                                                                          \
        for (; i < (count); i++)                                                                   \
            row[i] = (type)(from)[i * (step)];                                                     \
    } while (0)

/* Copies `count` indices, which lie `step` apart, to the output from `place` on. */
ALWAYS_INLINE void write_indices(const struct search *search, int64_t place,
                                 const lane_int *restrict indices, int64_t count, int64_t step)
{
    if (search->index_dtype == O3L_I32)
        CONVERT_ROW(int32_t, (int32_t *)search->indices->data + place, ivec, indices, count, step);
    else
        CONVERT_ROW(int64_t, (int64_t *)search->indices->data + place, ivec, indices, count, step);
}

/* The same for distances, which an f32 index rounds after a search in f64. */
ALWAYS_INLINE void write_distances(const struct search *search, int64_t place,
                                   const real *restrict distances, int64_t count, int64_t step)
{
    if (REAL_BYTES == 4 || search->distances->dtype == O3L_F32)
        CONVERT_ROW(float, (float *)search->distances->data + place, vec, distances, count, step);
    else
        CONVERT_ROW(double, (double *)search->distances->data + place, vec, distances, count, step);
}

ALWAYS_INLINE char *entry_of(const o3l_array *array, int64_t place)
{
    return (char *)array->data + place * o3l_item_bytes(array->dtype);
}

ALWAYS_INLINE void move_entries(const o3l_array *array, int64_t from, int64_t to, int64_t count)
{
    memmove(entry_of(array, to), entry_of(array, from),
            (size_t)(count * o3l_item_bytes(array->dtype)));
}

/* Copies `count` entries within the search's rows. */
ALWAYS_INLINE void copy_entries(const struct search *search, int64_t from, int64_t to,
                                int64_t count)
{
    move_entries(search->indices, from, to, count);
    if (search->return_distances)
        move_entries(search->distances, from, to, count);
}

/* Between two rows of row_splits, which differ in length only if the radii changed meanwhile. */
ALWAYS_INLINE void copy_row(const struct search *search, int64_t from, int64_t to)
{
    const int64_t *splits = search->row_splits;
    copy_entries(search, splits[from], splits[to],
                 smaller(splits[from + 1] - splits[from], splits[to + 1] - splits[to]));
}

/* Rows are written in the order of the tree, which may be far from their own. */
ALWAYS_INLINE void prefetch_entry(const struct search *search, int64_t place)
{
    __builtin_prefetch(entry_of(search->indices, place), 1);
    if (search->return_distances)
        __builtin_prefetch(entry_of(search->distances, place), 1);
}

#endif
