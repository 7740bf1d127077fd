/* A neighbour search over a batch of clouds. The request says what to find, and the layout where
 * the points and queries lie. An op that wants rows of neighbours adds an output (output.h) and
 * calls find_neighbors. One that wants something else of them takes the trees (trees.h). */
#ifndef SEARCH_H
#define SEARCH_H

#include <math.h>
#include <stdbool.h>

#include "core/segments/segments.h"
#include "core/simd/variants.h"
#include "core/tree/metric.h"

#define ROW_SPLITS_DOC                                                                             \
    "@param row_splits Divides the points into batch items, which are kept apart. None is one "    \
    "item.\n"

#define EVERY_POINT INT64_MAX

/* The k nearest points within a radius. Begin with one of the three functions below. */
struct search_request {
    enum metric metric;
    int64_t k;         /* or EVERY_POINT */
    double radius;     /* Never squared. It may be infinite. */
    const void *radii; /* If given, one for each query instead, in the layout's dtype. */
    bool exclude_boundary;
    bool take_roots;      /* L2 distances are not squared, and those are held against the radius. */
    bool drop_coincident; /* Points at the query's place are dropped, after k has applied. */
    bool is_sorted; /* Rows must be nearest first. Only a request of EVERY_POINT may waive it. */
};

static inline struct search_request nearest_request(enum metric metric, int64_t k)
{
    return (struct search_request){.metric = metric, .k = k, .radius = INFINITY, .is_sorted = true};
}

static inline struct search_request within_request(enum metric metric, double radius)
{
    return (struct search_request){.metric = metric, .k = EVERY_POINT, .radius = radius};
}

/* By plain Euclidean distance. */
static inline struct search_request euclidean_request(int64_t k, double radius)
{
    return (struct search_request){
        .metric = L2, .k = k, .radius = radius, .take_roots = true, .is_sorted = k != EVERY_POINT};
}

static inline bool has_radius(const struct search_request *request)
{
    return request->radii || request->radius < INFINITY || request->exclude_boundary;
}

struct search_rows {
    const void *values;
    int64_t count;
    const int64_t *splits; /* Valid, and safe from other threads. */
};

struct index;

struct search_layout {
    struct search_rows points, queries;
    struct index *index; /* If given, it holds the points, and `points` has no values. */
    int64_t dims;        /* at least LEAST_DIMS */
    int64_t item_count;
    o3l_dtype dtype; /* of the values, and of all arithmetic */
};

struct search {
    struct search_request request;
    struct search_layout layout;
};

/* The last axis of `points` gives the dimension, and the others count the rows. */
struct search_arguments {
    const o3l_array *points;
    const o3l_array *point_splits; /* NULL is one item. */
    struct index *index;           /* instead of those two */
    const o3l_array *queries;      /* NULL searches each item among its own points. */
    const o3l_array *query_splits;
    bool unit_length; /* Scales every row to it. */
};

/* The search is in f64 if the points or the queries are. */
int start_search(o3l_call *call, struct search *search, struct search_arguments given,
                 struct search_request request);

/* The number of points in the largest item. */
int64_t largest_item(const struct search_layout *layout);

#endif
