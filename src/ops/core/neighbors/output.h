/* Where a search writes its rows of neighbours. */
#ifndef OUTPUT_H
#define OUTPUT_H

#include "search.h"

enum row_form {
    PADDED_ROWS, /* of k each, which end in -1 and inf */
    RAGGED_ROWS, /* by row splits, allocated once their lengths are known */
    ROW_LENGTHS  /* and no rows */
};

struct search_output {
    enum row_form form;
    o3l_array *indices, *distances; /* Padded rows are the op's to allocate. */
    int64_t *row_splits; /* for ragged rows: the op allocates them, and the search fills */
    int64_t *lengths;    /* for ROW_LENGTHS */

    o3l_dtype index_dtype, distance_dtype;
    bool has_distances;
    bool normalize_distances; /* Divides each by the radius, which for L2 is squared. */
    bool marks_missing;       /* The distances of a query that is not finite are NaN. */

    /* How ragged rows are allocated. */
    bool may_pad; /* A row may be longer than what it finds, and end in -1. That spares a count. */
    bool in_scratch;                      /* Then there are only indices. */
    int indices_result, distances_result; /* otherwise; the second is -1 if the op has none */
    int64_t later_entry_bytes;            /* The op will need so much more for each entry. */
};

/* Allocates those two results as (Q, k), the indices in i64. */
int start_padded_output(o3l_call *call, struct search_output *output, const struct search *search,
                        o3l_dtype distance_dtype, int indices_result, int distances_result);

/* Makes an output ragged, and allocates its row splits as that result. */
int start_ragged_output(o3l_call *call, struct search_output *output, const struct search *search,
                        int row_splits_result);

/* Chooses a method, and fills the output. */
typedef int search_kernel(o3l_call *call, const struct search *search,
                          struct search_output *output);
DECLARE_VARIANTS(search_kernel, search_by_best_method);

static inline int find_neighbors(o3l_call *call, const struct search *search,
                                 struct search_output *output)
{
    return PICK_VARIANT(search_by_best_method, call, search->layout.dtype)(call, search, output);
}

/* The rest is for the methods. */

/* Sets `count` row lengths to one value. */
int set_lengths(o3l_call *call, int64_t *lengths, int64_t count, int64_t length);

/* All that one entry of a ragged row will take. */
int64_t entry_bytes(const struct search_output *output);

/* Turns the lengths that follow row_splits[0] into splits, and allocates ragged rows for them. */
int allocate_rows(o3l_call *call, struct search_output *output, int64_t query_count);

/* The same for rows of k, or of all points of a smaller item. */
int allocate_full_rows(o3l_call *call, struct search_output *output, const struct search *search);

#endif
