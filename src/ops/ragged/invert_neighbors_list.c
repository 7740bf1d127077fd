#include <string.h>

#include "core/sort/counting_sort.h"

O3L_NAMES(invert_neighbors_list,
          (num_points, inp_neighbors_index, inp_neighbors_row_splits, inp_neighbors_attributes),
          (neighbors_index, neighbors_row_splits, neighbors_attributes));

enum { BYTES_PER_POLL = 1 << 24 };

struct inversion {
    struct counting_sort sort;
    const int64_t *row_splits;
    int64_t row_count, attribute_bytes;
    const char *attributes;
    void *new_index;
    char *new_attributes;
};

/* A place is past the end only if another thread has changed the index since the count. */
static inline __attribute__((always_inline)) void take_places(const struct inversion inversion,
                                                              int64_t *cursors, int64_t begin,
                                                              int64_t end, bool wide, int64_t bytes,
                                                              int64_t *places)
{
    const uint32_t *narrow_keys = inversion.sort.keys;
    const uint64_t *wide_keys = inversion.sort.keys;
    const struct key_chunk chunk = *chunk_at(&inversion.sort, begin);
    for (int64_t entry = begin; entry < end; entry++) {
        uint64_t key = (wide ? wide_keys[entry] : narrow_keys[entry]) - (uint64_t)chunk.low;
        int64_t place = places[entry - begin] =
            key < (uint64_t)chunk.span ? cursors[key]++ : inversion.sort.key_count;
        __builtin_prefetch((char *)inversion.new_index + place * (wide ? 8 : 4), 1);
        if (bytes)
            __builtin_prefetch(inversion.new_attributes + place * bytes, 1);
    }
}

static inline __attribute__((always_inline)) void
place_each(const struct inversion inversion, int64_t begin, int64_t end, bool wide, int64_t bytes)
{
    int64_t *cursors = cursors_at(&inversion.sort, begin), places[KEYS_PER_BLOCK] = {0};
    int64_t row = o3l_row_of(inversion.row_splits, inversion.row_count, begin);
    for (int64_t first = begin; first < end; first += KEYS_PER_BLOCK) {
        int64_t last = smaller(first + KEYS_PER_BLOCK, end), entry = first;
        take_places(inversion, cursors, first, last, wide, bytes, places);
        for (; row < inversion.row_count; row++) {
            for (int64_t stop = smaller(inversion.row_splits[row + 1], last); entry < stop;
                 entry++) {
                int64_t place = places[entry - first];
                if (place >= inversion.sort.key_count)
                    continue;
                if (wide)
                    ((int64_t *)inversion.new_index)[place] = row;
                else
                    ((int32_t *)inversion.new_index)[place] = (int32_t)row;
                memcpy(inversion.new_attributes + place * bytes,
                       inversion.attributes + entry * bytes, (size_t)bytes);
            }
            if (entry == last)
                break;
        }
    }
}

static inline __attribute__((always_inline)) void
place_by_size(const struct inversion *inversion, int64_t begin, int64_t end, bool wide)
{
    if (inversion->attribute_bytes == 0)
        place_each(*inversion, begin, end, wide, 0);
    else if (inversion->attribute_bytes == 1)
        place_each(*inversion, begin, end, wide, 1);
    else if (inversion->attribute_bytes == 4)
        place_each(*inversion, begin, end, wide, 4);
    else if (inversion->attribute_bytes == 8)
        place_each(*inversion, begin, end, wide, 8);
    else
        place_each(*inversion, begin, end, wide, inversion->attribute_bytes);
}

static int place_entries(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct inversion *inversion = context;
    int64_t step = BYTES_PER_POLL / (inversion->attribute_bytes + 1) + 1;
    for (; begin < end; begin += step) {
        if (inversion->sort.wide)
            place_by_size(inversion, begin, smaller(begin + step, end), true);
        else
            place_by_size(inversion, begin, smaller(begin + step, end), false);
        if (begin + step < end && o3l_poll(call))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int invert_neighbors_list(o3l_call *call)
{
    struct invert_neighbors_list_args args = invert_neighbors_list_args(call);
    const o3l_array *index = args.inp_neighbors_index->array,
                    *splits = args.inp_neighbors_row_splits->array;
    const o3l_array *attributes = args.inp_neighbors_attributes->array;
    int64_t point_count = args.num_points->integer;
    o3l_array *new_index = o3l_output_1d(call, O3L_RESULT(invert_neighbors_list, neighbors_index),
                                         index->dtype, index->size);
    o3l_array *new_splits =
        o3l_output_1d(call, O3L_RESULT(invert_neighbors_list, neighbors_row_splits), O3L_I64,
                      smaller(point_count, INT64_MAX - 1) + 1);
    o3l_array *new_attributes =
        o3l_output(call, O3L_RESULT(invert_neighbors_list, neighbors_attributes), attributes->dtype,
                   attributes->rank, attributes->shape);
    if (!new_index || !new_splits || !new_attributes)
        return O3L_FAILED;
    struct inversion inversion = {
        .sort = {index->data, index->size, point_count, index->dtype == O3L_I64,
                 .splits = new_splits->data, .uses_ranges = true},
        .row_splits = splits->data,
        .row_count = splits->size - 1,
        .attribute_bytes = attributes->size
                               ? attributes->size / index->size * o3l_item_bytes(attributes->dtype)
                               : 0,
        .attributes = attributes->data,
        .new_index = new_index->data,
        .new_attributes = new_attributes->data,
    };
    if (count_keys(call, &inversion.sort) ||
        touch_pages(call, inversion.new_index, index->size * o3l_item_bytes(index->dtype)) ||
        touch_pages(call, inversion.new_attributes, index->size * inversion.attribute_bytes))
        return O3L_FAILED;
    return for_each_chunk(call, &inversion.sort, place_entries, &inversion);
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
           "@see fixed_radius_search, knn_search\n"
           "@example\n"
           ">>> from open3dlike import ops\n"
           ">>> found = ops.invert_neighbors_list(3, [2, 0, 2], [0, 2, 3], [0.1, 0.2, 0.3])\n"
           ">>> found.neighbors_index, found.neighbors_row_splits\n"
           "(array([0, 0, 1]), array([0, 1, 1, 3]))\n"
           ">>> found.neighbors_attributes\n"
           "array([0.2, 0.1, 0.3])\n",
    .run = invert_neighbors_list,
    .names = invert_neighbors_list_names,
};
