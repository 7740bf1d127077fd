#include "index.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "coordinates.h"
#include "core/integers.h"
#include "exhaustive.h"

enum { BYTES_PER_TASK = 1 << 19 };

static void free_forest(struct stored_forest *stored)
{
    if (!stored)
        return;
    free(stored->forest);
    free(stored->columns);
    free(stored->nodes);
    free(stored);
}

void index_destroy(void *state)
{
    struct index *index = state;
    free(index->splits);
    free(index->rows);
    free(index->attachment);
    free_forest(index->forests[0]);
    free_forest(index->forests[1]);
    free(index);
}

/* If two threads add the same trees, the first to finish wins. No lock is held, so a fork is safe.
 */
static int add_forest(o3l_call *call, struct index *index, const o3l_array *points, o3l_dtype dtype)
{
    const void *rows = NULL;
    if (read_coordinates(call, &rows, points, (struct conversion){index->shape[1], dtype, false}))
        return O3L_FAILED;
    struct stored_forest *stored = calloc(1, sizeof *stored), *none = NULL;
    if (!stored)
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for an index");
    int status = PICK_VARIANT(store_forest, call, dtype)(
        call, index, rows, larger(index->shape[1], LEAST_DIMS), stored);
    if (status != O3L_OK ||
        !atomic_compare_exchange_strong(&index->forests[dtype == O3L_F64], &none, stored))
        free_forest(stored);
    return status;
}

struct copy {
    char *to;
    const char *from;
};

static int copy_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct copy *copy = context;
    memcpy(copy->to + begin, copy->from + begin, (size_t)(end - begin));
    return O3L_OK;
}

static int64_t bytes_of_points(const struct index *index)
{
    return index->shape[0] * index->shape[1] * o3l_item_bytes(index->dtype);
}

static int copy_rows(o3l_call *call, const struct index *index, void *to, const void *from)
{
    return o3l_parallel_for(call, bytes_of_points(index), BYTES_PER_TASK, copy_piece,
                            &(struct copy){to, from});
}

int index_start(o3l_call *call, struct index *index, const o3l_array *points,
                const o3l_array *splits)
{
    size_t split_bytes = (size_t)splits->size * sizeof *index->splits;
    const int64_t *valid_splits = copy_row_splits(call, splits, points->shape[0]);
    index->dtype = points->dtype;
    memcpy(index->shape, points->shape, sizeof index->shape);
    index->item_count = splits->size - 1;
    if (!valid_splits)
        return O3L_FAILED;
    if (!(index->splits = malloc(split_bytes)))
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for the row splits of an index");
    memcpy(index->splits, valid_splits, split_bytes);
    bool needs_exhaustive = false;
    if (PICK_VARIANT(sample_dimension, call, index->dtype)(call, points->data, index->shape[1],
                                                           index->splits, index->item_count,
                                                           &needs_exhaustive))
        return O3L_FAILED;
    if (!needs_exhaustive)
        return add_forest(call, index, points, index->dtype);
    if (!(index->rows = malloc((size_t)bytes_of_points(index))))
        return o3l_fail(call, O3L_NO_MEMORY, "no memory for the points of an index");
    return copy_rows(call, index, index->rows, points->data);
}

int index_copy_points(o3l_call *call, const struct index *index, void *points)
{
    if (index->rows)
        return copy_rows(call, index, points, index->rows);
    const struct stored_forest *stored = index->forests[index->dtype == O3L_F64];
    return PICK_VARIANT(unpack_forest, call, index->dtype)(call, index, stored->forest, points);
}

static o3l_array kept_rows(const struct index *index)
{
    return (o3l_array){
        .data = index->rows, .size = index->shape[0] * index->shape[1], .dtype = index->dtype};
}

int index_rows(o3l_call *call, const struct index *index, o3l_dtype dtype, const void **rows)
{
    o3l_array kept = kept_rows(index);
    *rows = NULL;
    if (!kept.data)
        return O3L_OK;
    return read_coordinates(call, rows, &kept, (struct conversion){index->shape[1], dtype, false});
}

const void *index_forest(o3l_call *call, struct index *index, o3l_dtype dtype)
{
    if (!index->forests[dtype == O3L_F64]) {
        int64_t mark = o3l_mark(call);
        o3l_array points = kept_rows(index);
        if (!index->rows && (!(points.data = o3l_scratch(call, 1, bytes_of_points(index))) ||
                             index_copy_points(call, index, points.data)))
            return NULL;
        if (add_forest(call, index, &points, dtype) != O3L_OK)
            return NULL;
        o3l_release(call, mark);
    }
    return index->forests[dtype == O3L_F64]->forest;
}
