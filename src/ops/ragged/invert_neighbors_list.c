#include <string.h>

#include "core/sort/counting_sort.h"

enum { NUM_POINTS, INDEX, ROW_SPLITS, ATTRIBUTES };

struct inversion {
    struct counting_sort sort;
    const int64_t *row_splits;
    int64_t row_count, attribute_bytes;
    const char *attributes;
    void *new_index;
    char *new_attributes;
};

/* A place is past the end only if another thread has changed the index since the count. */
static inline __attribute__((always_inline)) void take_places(const struct inversion job,
                                                              int64_t *cursors, int64_t begin,
                                                              int64_t end, bool wide, int64_t bytes,
                                                              int64_t *places)
{
    const uint32_t *narrow_keys = job.sort.keys;
    const uint64_t *wide_keys = job.sort.keys;
    for (int64_t entry = begin; entry < end; entry++) {
        uint64_t key = wide ? wide_keys[entry] : narrow_keys[entry];
        int64_t place = places[entry - begin] =
            key < (uint64_t)job.sort.bucket_count ? cursors[key]++ : job.sort.key_count;
        __builtin_prefetch((char *)job.new_index + place * (wide ? 8 : 4), 1);
        if (bytes)
            __builtin_prefetch(job.new_attributes + place * bytes, 1);
    }
}

static inline __attribute__((always_inline)) void
place_each(const struct inversion job, int64_t begin, int64_t end, bool wide, int64_t bytes)
{
    int64_t *cursors = cursors_at(&job.sort, begin), places[KEYS_PER_BLOCK] = {0};
    int64_t row = row_holding(job.row_splits, job.row_count, begin);
    for (int64_t first = begin; first < end; first += KEYS_PER_BLOCK) {
        int64_t last = smaller(first + KEYS_PER_BLOCK, end), entry = first;
        take_places(job, cursors, first, last, wide, bytes, places);
        for (; row < job.row_count; row++) {
            for (int64_t stop = smaller(job.row_splits[row + 1], last); entry < stop; entry++) {
                int64_t place = places[entry - first];
                if (place >= job.sort.key_count)
                    continue;
                if (wide)
                    ((int64_t *)job.new_index)[place] = row;
                else
                    ((int32_t *)job.new_index)[place] = (int32_t)row;
                memcpy(job.new_attributes + place * bytes, job.attributes + entry * bytes,
                       (size_t)bytes);
            }
            if (entry == last)
                break;
        }
    }
}

static inline __attribute__((always_inline)) void
place_by_size(const struct inversion *job, int64_t begin, int64_t end, bool wide)
{
    if (job->attribute_bytes == 0)
        place_each(*job, begin, end, wide, 0);
    else if (job->attribute_bytes == 1)
        place_each(*job, begin, end, wide, 1);
    else if (job->attribute_bytes == 4)
        place_each(*job, begin, end, wide, 4);
    else if (job->attribute_bytes == 8)
        place_each(*job, begin, end, wide, 8);
    else
        place_each(*job, begin, end, wide, job->attribute_bytes);
}

static int place_entries(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct inversion *job = context;
    int64_t step = (1 << 24) / (job->attribute_bytes + 1) + 1;
    for (; begin < end; begin += step) {
        if (job->sort.wide)
            place_by_size(job, begin, smaller(begin + step, end), true);
        else
            place_by_size(job, begin, smaller(begin + step, end), false);
        if (begin + step < end && o3l_poll(call))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int invert_neighbors_list(o3l_call *call)
{
    const o3l_array *index = call->args[INDEX]->array, *splits = call->args[ROW_SPLITS]->array;
    const o3l_array *attributes = call->args[ATTRIBUTES]->array;
    int64_t point_count = call->args[NUM_POINTS]->integer;
    o3l_array *new_index = o3l_output_1d(call, 0, index->dtype, index->size);
    o3l_array *new_splits =
        o3l_output_1d(call, 1, O3L_I64, smaller(point_count, INT64_MAX - 1) + 1);
    o3l_array *new_attributes =
        o3l_output(call, 2, attributes->dtype, attributes->rank, attributes->shape);
    if (!new_index || !new_splits || !new_attributes)
        return O3L_FAILED;
    struct inversion job = {
        .sort = {index->data, index->size, point_count, index->dtype == O3L_I64,
                 .splits = new_splits->data},
        .row_splits = splits->data,
        .row_count = splits->size - 1,
        .attribute_bytes = attributes->size
                               ? attributes->size / index->size * o3l_item_bytes(attributes->dtype)
                               : 0,
        .attributes = attributes->data,
        .new_index = new_index->data,
        .new_attributes = new_attributes->data,
    };
    if (count_keys(call, &job.sort) ||
        touch_pages(call, job.new_index, index->size * o3l_item_bytes(index->dtype)) ||
        touch_pages(call, job.new_attributes, index->size * job.attribute_bytes))
        return O3L_FAILED;
    return for_each_chunk(call, &job.sort, place_entries, &job);
}

const o3l_op invert_neighbors_list_op = {
    .signature = "open3dlike::invert_neighbors_list(int num_points, Tensor inp_neighbors_index, "
                 "Tensor inp_neighbors_row_splits, Tensor inp_neighbors_attributes) -> (Tensor "
                 "neighbors_index, Tensor neighbors_row_splits, Tensor neighbors_attributes)",
    .contract = "I: i32 | i64\n"
                "A: u8 | i8 | i16 | i32 | i64 | f32 | f64\n"
                "num_points: >= 0\n"
                "inp_neighbors_index: I[E] in [0, num_points)\n"
                "inp_neighbors_row_splits: splits[Q] of E\n"
                "inp_neighbors_attributes: A[F, ...]\n"
                "require F == E or F == 0\n"
                "require Q <= 2147483648\n"
                "-> neighbors_index: I[E] in [0, Q)\n"
                "-> neighbors_row_splits: splits[num_points] of E\n"
                "-> neighbors_attributes: A[F, ...]\n",
    .doc = "Turn the neighbours of each query into the queries of each point.\n"
           "\n"
           "Each entry j of row i becomes an entry i of row j, and takes its attributes along. "
           "Repeats are kept, and each new row ascends.\n"
           "@param num_points How many rows the result has.\n"
           "@param inp_neighbors_index The rows, one after another.\n"
           "@param inp_neighbors_row_splits Where each row starts and ends.\n"
           "@param inp_neighbors_attributes Values that go with each entry, or an empty array.\n"
           "@return neighbors_index For each point, the rows that list it.\n"
           "@return neighbors_row_splits Where each point's entries start and end.\n"
           "@return neighbors_attributes The attributes in their new order, or an empty array.\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> found = ops.invert_neighbors_list(3, [2, 0, 2], [0, 2, 3], [0.1, 0.2, 0.3])\n"
           ">>> found.neighbors_index, found.neighbors_row_splits\n"
           "(array([0, 0, 1]), array([0, 1, 1, 3]))\n"
           ">>> found.neighbors_attributes\n"
           "array([0.2, 0.1, 0.3])\n",
    .run = invert_neighbors_list,
};
