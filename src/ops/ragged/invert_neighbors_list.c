/* A counting sort of the entries by their point. A long list in no order would miss the cache at
 * every write, and is sorted in two steps: by the high bits of the point, with the low bits kept
 * below the row in the result itself; and then part by part, in cache. */
#include <string.h>

#include "core/random.h"
#include "core/sort/counting_sort.h"

O3L_NAMES(invert_neighbors_list,
          (num_points, inp_neighbors_index, inp_neighbors_row_splits, inp_neighbors_attributes),
          (neighbors_index, neighbors_row_splits, neighbors_attributes));

enum {
    BYTES_PER_POLL = 1 << 24,
    CACHED_ENTRIES = 1 << 20,
    ENTRIES_PER_PART = 1 << 15,
    MAX_PARTS = 1 << 14
};
enum { SAMPLED_WINDOWS = 8, WINDOW = 2048, SEEN_BITS = 14 };

#define SPECIALISED static inline __attribute__((always_inline))

struct inversion {
    struct counting_sort sort;
    const int64_t *row_splits;
    int64_t row_count, attribute_bytes;
    const char *attributes;
    char *new_index, *new_attributes;
    /* If the sort has a mask, an entry becomes row << row_shift | (key & key_mask) >> key_shift. */
    int row_shift, key_shift;
    uint64_t key_mask;
};

SPECIALISED uint64_t key_at(const void *keys, int64_t entry, bool wide)
{
    return wide ? ((const uint64_t *)keys)[entry] : ((const uint32_t *)keys)[entry];
}

/* A place is past the end only if another thread has changed the index since the count. */
SPECIALISED void take_each(const struct inversion inversion, const struct key_chunk *chunk,
                           int64_t begin, int64_t end, bool wide, bool masked, int64_t bytes,
                           int64_t *places)
{
    const struct counting_sort sort = inversion.sort;
    const uint64_t low = (uint64_t)chunk->low, span = (uint64_t)chunk->span;
    int64_t *cursors = cursors_of(&sort, chunk);
#pragma GCC unroll 4
    for (int64_t entry = begin; entry < end; entry++) {
        uint64_t key = key_at(sort.keys, entry, wide);
        uint64_t bucket = masked ? key >> sort.shift & sort.mask : key - low;
        int64_t place = places[entry - begin] = bucket < span ? cursors[bucket]++ : sort.key_count;
        __builtin_prefetch(inversion.new_index + place * (wide ? 8 : 4) + (masked ? 64 : 0), 1);
        if (bytes)
            __builtin_prefetch(inversion.new_attributes + place * bytes, 1);
    }
}

/* Inlined, its loop would share the registers with that of place_each, and spill. */
static __attribute__((noinline)) void take_places(const struct inversion *inversion,
                                                  const struct key_chunk *chunk, int64_t begin,
                                                  int64_t end, int64_t *places)
{
    bool wide = inversion->sort.wide, masked = inversion->sort.mask;
    int64_t bytes = inversion->attribute_bytes;
    if (!wide && !masked && !bytes)
        take_each(*inversion, chunk, begin, end, false, false, 0, places);
    else if (wide && masked)
        take_each(*inversion, chunk, begin, end, true, true, bytes, places);
    else if (wide)
        take_each(*inversion, chunk, begin, end, true, false, bytes, places);
    else if (masked)
        take_each(*inversion, chunk, begin, end, false, true, bytes, places);
    else
        take_each(*inversion, chunk, begin, end, false, false, bytes, places);
}

SPECIALISED void place_each(const struct inversion *shared, int64_t begin, int64_t end, bool wide,
                            bool masked, int64_t bytes)
{
    const struct inversion inversion = *shared;
    const struct key_chunk *chunk = chunk_at(&inversion.sort, begin);
    int64_t places[KEYS_PER_BLOCK] = {0};
    int64_t row = o3l_row_of(inversion.row_splits, inversion.row_count, begin);
    for (int64_t first = begin; first < end; first += KEYS_PER_BLOCK) {
        int64_t last = smaller(first + KEYS_PER_BLOCK, end), entry = first;
        take_places(shared, chunk, first, last, places);
        for (; row < inversion.row_count; row++) {
            for (int64_t stop = smaller(inversion.row_splits[row + 1], last); entry < stop;
                 entry++) {
                int64_t place = places[entry - first];
                if (place >= inversion.sort.key_count)
                    continue;
                uint64_t value = (uint64_t)row;
                if (masked)
                    value = value << inversion.row_shift |
                            (key_at(inversion.sort.keys, entry, wide) & inversion.key_mask) >>
                                inversion.key_shift;
                if (wide)
                    ((uint64_t *)inversion.new_index)[place] = value;
                else
                    ((uint32_t *)inversion.new_index)[place] = (uint32_t)value;
                memcpy(inversion.new_attributes + place * bytes,
                       inversion.attributes + entry * bytes, (size_t)bytes);
            }
            if (entry == last)
                break;
        }
    }
}

SPECIALISED void place_by_size(const struct inversion *inversion, int64_t begin, int64_t end,
                               bool wide, bool masked)
{
    if (inversion->attribute_bytes == 0)
        place_each(inversion, begin, end, wide, masked, 0);
    else if (inversion->attribute_bytes == 1)
        place_each(inversion, begin, end, wide, masked, 1);
    else if (inversion->attribute_bytes == 4)
        place_each(inversion, begin, end, wide, masked, 4);
    else if (inversion->attribute_bytes == 8)
        place_each(inversion, begin, end, wide, masked, 8);
    else
        place_each(inversion, begin, end, wide, masked, inversion->attribute_bytes);
}

static int place_entries(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct inversion *inversion = context;
    int64_t step = BYTES_PER_POLL / (inversion->attribute_bytes + 1) + 1;
    for (; begin < end; begin += step) {
        int64_t stop = smaller(begin + step, end);
        if (inversion->sort.mask)
            inversion->sort.wide ? place_by_size(inversion, begin, stop, true, true)
                                 : place_by_size(inversion, begin, stop, false, true);
        else
            inversion->sort.wide ? place_by_size(inversion, begin, stop, true, false)
                                 : place_by_size(inversion, begin, stop, false, false);
        if (stop < end && o3l_poll(call))
            return O3L_FAILED;
    }
    return O3L_OK;
}

static int sort_entries(o3l_call *call, struct inversion *inversion)
{
    int64_t count = inversion->sort.key_count;
    if (count_keys(call, &inversion->sort) ||
        touch_pages(call, inversion->new_index, count * (inversion->sort.wide ? 8 : 4)) ||
        touch_pages(call, inversion->new_attributes, count * inversion->attribute_bytes))
        return O3L_FAILED;
    return for_each_chunk(call, &inversion->sort, place_entries, inversion);
}

/* In an orderly list, neighbouring rows share most of their points. */
static bool is_shuffled(const struct counting_sort *sort)
{
    int64_t distinct = 0;
    for (int64_t window = 0; window < SAMPLED_WINDOWS; window++) {
        bool seen[1 << SEEN_BITS] = {0};
        for (int64_t i = 0, first = window * (sort->key_count / SAMPLED_WINDOWS); i < WINDOW; i++) {
            uint64_t slot = mix_bits(key_at(sort->keys, first + i, sort->wide)) >> (64 - SEEN_BITS);
            distinct += !seen[slot];
            seen[slot] = true;
        }
    }
    return distinct > SAMPLED_WINDOWS * WINDOW * 7 / 8;
}

/* How many low bits of a point to leave for the second step, or 0 for a sort in one step. */
static int bits_of_a_part(const struct inversion *inversion)
{
    const struct counting_sort *sort = &inversion->sort;
    if (sort->key_count <= CACHED_ENTRIES || !is_shuffled(sort))
        return 0;
    int spare_bits =
        (sort->wide ? 64 : 32) - (64 - __builtin_clzll((uint64_t)inversion->row_count));
    int64_t parts = smaller(sort->key_count / ENTRIES_PER_PART, 512);
    int bits = 0;
    while (bits < spare_bits && sort->bucket_count >> bits > parts)
        bits++;
    return sort->bucket_count >> bits < MAX_PARTS ? bits : 0;
}

struct second_step {
    const struct inversion *first;
    int64_t point_count, *new_splits;
};

static int sort_part(o3l_call *call, const struct second_step *step, int64_t part)
{
    struct inversion inner = *step->first;
    int bits = inner.sort.shift;
    int64_t start = clamped(inner.sort.splits[part], 0, inner.sort.key_count);
    int64_t count = clamped(inner.sort.splits[part + 1], start, inner.sort.key_count) - start;
    int64_t first_point = part << bits,
            points = smaller(step->point_count - first_point, (int64_t)1 << bits);
    int64_t key_bytes = inner.sort.wide ? 8 : 4,
            *splits = o3l_scratch(call, points + 1, sizeof *splits);
    inner.new_index += start * key_bytes;
    inner.new_attributes += start * inner.attribute_bytes;
    inner.sort = (struct counting_sort){copy_to_scratch(call, inner.new_index, count * key_bytes),
                                        count,
                                        points,
                                        inner.sort.wide,
                                        0,
                                        inner.key_mask,
                                        .splits = splits};
    inner.attributes = copy_to_scratch(call, inner.new_attributes, count * inner.attribute_bytes);
    inner.row_splits = (int64_t[]){0, count};
    inner.row_count = 1;
    inner.key_shift = bits;
    inner.key_mask = UINT64_MAX;
    if (!splits || !inner.sort.keys || !inner.attributes || sort_entries(call, &inner))
        return O3L_FAILED;
    for (int64_t i = 1; i <= points; i++)
        step->new_splits[first_point + i] = start + splits[i];
    return O3L_OK;
}

static int sort_parts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    for (int64_t part = begin, mark = o3l_mark(call); part < end; part++) {
        if (sort_part(call, context, part) != O3L_OK)
            return O3L_FAILED;
        o3l_release(call, mark);
    }
    return O3L_OK;
}

static int sort_in_two_steps(o3l_call *call, struct inversion *inversion, int bits)
{
    struct counting_sort *sort = &inversion->sort;
    struct second_step step = {inversion, sort->bucket_count, sort->splits};
    int64_t parts = pieces_of(step.point_count, (int64_t)1 << bits);
    *sort = (struct counting_sort){sort->keys,
                                   sort->key_count,
                                   parts,
                                   sort->wide,
                                   bits,
                                   UINT64_MAX,
                                   .splits = o3l_scratch(call, parts + 1, sizeof(int64_t))};
    inversion->row_shift = bits;
    inversion->key_mask = ((uint64_t)1 << bits) - 1;
    step.new_splits[0] = 0;
    if (!sort->splits || sort_entries(call, inversion))
        return O3L_FAILED;
    return o3l_parallel_for(call, parts, 1, sort_parts, &step);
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
    int bits = bits_of_a_part(&inversion);
    return bits ? sort_in_two_steps(call, &inversion, bits) : sort_entries(call, &inversion);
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
