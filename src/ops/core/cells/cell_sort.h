/* Points in the order of their cells, by a radix sort of 64-bit records. A record is a key above
 * the index of its point. The axes, and after them the batch item, are packed into as few keys as
 * the box around the cells allows. That is nearly always one. */
#ifndef CELL_SORT_H
#define CELL_SORT_H

#include "core/sort/radix_sort.h"
#include "grid.h"

/* The field of an axis holds its cell less `low`. The one after the last axis holds the item. */
struct key_field {
    int32_t low;
    int shift;     /* in the record */
    uint32_t mask; /* 0 if the field is in another key */
};

static inline uint64_t field_of(struct key_field field, int32_t cell)
{
    return (uint64_t)(((uint32_t)cell - (uint32_t)field.low) & field.mask) << field.shift;
}

struct cell_sort {
    /* Given: */
    int dims;
    struct segments items; /* of points; fewer than 2^31 */
    bool drops_outside;    /* Points with a negative cell are left out. */
    /* Either cells, or points on a bounded grid, whose cells then seldom need any memory. */
    const int32_t *cells;
    const struct grid *grid;
    const void *points;

    /* Set by sort_by_cell: */
    struct records records; /* Those of a voxel, and no others, have equal keys. */
    struct key_field fields[MAX_DIMS + 1];
    bool has_one_key; /* Otherwise the keys do not hold the cells, and `cells` is set. */
    int64_t voxel_count;
    int64_t *piece_splits; /* of the voxels that start in each POINTS_PER_PIECE records */
};

/* By item, then by cell with the last axis most significant, then by index. Afterwards the spare
 * records are free, and have room for one more. */
int sort_by_cell(o3l_call *call, struct cell_sort *sort);

/* Sets the splits of the records by voxel, and returns those of the voxels by item, or NULL. */
int64_t *split_into_voxels(o3l_call *call, const struct cell_sort *sort, int64_t *splits);

static inline int64_t point_at(const struct records *records, int64_t place)
{
    return (int64_t)(records->items[place] & (((uint64_t)1 << records->low) - 1));
}

/* The cell of the record at `place`. */
static inline int32_t sorted_cell(const struct cell_sort *sort, int64_t place, int axis)
{
    if (!sort->has_one_key)
        return sort->cells[point_at(&sort->records, place) * sort->dims + axis];
    struct key_field field = sort->fields[axis];
    return (int32_t)(((uint32_t)(sort->records.items[place] >> field.shift) & field.mask) +
                     (uint32_t)field.low);
}

struct cell_box {
    int32_t low[MAX_DIMS], high[MAX_DIMS];
};

/* Sets the box around the cells, or around those that are not negative. */
typedef void measure_kernel(const int32_t *cells, int dims, int64_t count, bool drops_outside,
                            struct cell_box *box);
DECLARE_VARIANTS(measure_kernel, measure_cells);

/* Makes records from `count` cells, and adds `base`, `base` + 1... to them. Returns how many it has
 * kept. It needs room for all. */
typedef int64_t pack_kernel(const struct cell_sort *sort, const int32_t *cells, int64_t count,
                            uint64_t base, uint64_t *records);
DECLARE_VARIANTS(pack_kernel, pack_cells);

/* How many voxels start at the places from `begin` to `end`; and the first `count` such places. */
typedef int64_t count_starts_kernel(const struct records *records, int64_t begin, int64_t end);
DECLARE_VARIANTS(count_starts_kernel, count_voxel_starts);
typedef void list_starts_kernel(const struct records *records, int64_t begin, int64_t count,
                                int64_t *starts);
DECLARE_VARIANTS(list_starts_kernel, list_voxel_starts);

#endif
