/* Writing entries to the output of a search. For *.simd.c files. */
#ifndef WRITE_ROWS_H
#define WRITE_ROWS_H

#include "core/integers.h"
#include "core/simd/simd.h"
#include "output.h"

#define STORE_AS(type, to, vector)                                                                 \
    do {                                                                                           \
        typedef type converted __attribute__((vector_size(LANES * sizeof(type))));                 \
        converted values = __builtin_convertvector(vector, converted);                             \
        memcpy(to, &values, sizeof values);                                                        \
    } while (0)

/* A vector of indices or of distances, as entries of 4 or of 8 bytes. */
ALWAYS_INLINE void store_converted(void *to, vec v, bool are_indices, bool is_narrow)
{
    if (are_indices && is_narrow)
        STORE_AS(int32_t, to, (ivec)v);
    else if (are_indices)
        STORE_AS(int64_t, to, (ivec)v);
    else if (is_narrow || REAL_BYTES == 4)
        STORE_AS(float, to, v);
    else
        STORE_AS(double, to, v);
}

/* Rows are short, so whole vectors spare them the set-up of a vectorised loop. The last one
 * overlaps. */
#define CONVERT_ROW(type, to, vector_type, from, count, step)                                      \
    do {                                                                                           \
        __auto_type row = (type *)(to);                                                            \
        if ((step) == 1 && (count) >= LANES) {                                                     \
            for (int64_t i = 0; i + LANES < (count); i += LANES)                                   \
                STORE_AS(type, row + i, (vector_type)load((from) + i));                            \
            STORE_AS(type, row + (count) - LANES, (vector_type)load((from) + (count) - LANES));    \
        } else {                                                                                   \
            for (int64_t i = 0; i < (count); i++)                                                  \
                row[i] = (type)(from)[i * (step)];                                                 \
        }                                                                                          \
    } while (0)

/* Copies `count` indices, which lie `step` apart, to the output from `place` on. */
ALWAYS_INLINE void write_indices(const struct search_output *output, int64_t place,
                                 const lane_int *restrict indices, int64_t count, int64_t step)
{
    if (output->index_dtype == O3L_I32)
        CONVERT_ROW(int32_t, (int32_t *)output->indices->data + place, ivec, indices, count, step);
    else
        CONVERT_ROW(int64_t, (int64_t *)output->indices->data + place, ivec, indices, count, step);
}

/* The same for distances, which an f32 index rounds after a search in f64. */
ALWAYS_INLINE void write_distances(const struct search_output *output, int64_t place,
                                   const real *restrict distances, int64_t count, int64_t step)
{
    if (REAL_BYTES == 4 || output->distance_dtype == O3L_F32)
        CONVERT_ROW(float, (float *)output->distances->data + place, vec, distances, count, step);
    else
        CONVERT_ROW(double, (double *)output->distances->data + place, vec, distances, count, step);
}

/* With -1 and that distance. */
ALWAYS_INLINE void pad_entries(const struct search_output *output, int64_t place, int64_t count,
                               real distance)
{
    int64_t item = o3l_item_bytes(output->index_dtype);
    memset((char *)output->indices->data + place * item, -1, (size_t)(count * item));
    if (output->has_distances)
        write_distances(output, place, &distance, count, 0);
}

struct row_place {
    int64_t start, length;
};

ALWAYS_INLINE struct row_place place_of_row(const struct search_output *output, int64_t k,
                                            int64_t query)
{
    const int64_t *splits = output->row_splits;
    return splits ? (struct row_place){splits[query], splits[query + 1] - splits[query]}
                  : (struct row_place){query * k, k};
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

/* Copies `count` entries within the rows. */
ALWAYS_INLINE void copy_entries(const struct search_output *output, int64_t from, int64_t to,
                                int64_t count)
{
    move_entries(output->indices, from, to, count);
    if (output->has_distances)
        move_entries(output->distances, from, to, count);
}

/* Between two rows of row_splits, which differ in length only if the radii changed meanwhile. */
ALWAYS_INLINE void copy_row(const struct search_output *output, int64_t from, int64_t to)
{
    const int64_t *splits = output->row_splits;
    copy_entries(output, splits[from], splits[to],
                 smaller(splits[from + 1] - splits[from], splits[to + 1] - splits[to]));
}

/* Rows are written in the order of the tree, which may be far from their own. */
ALWAYS_INLINE void prefetch_entry(const struct search_output *output, int64_t place)
{
    __builtin_prefetch(entry_of(output->indices, place), 1);
    if (output->has_distances)
        __builtin_prefetch(entry_of(output->distances, place), 1);
}

#endif
