#include "cell_sort.h"

#include <string.h>

/* A grid with more bits than this is mostly empty, and measuring its cells saves passes of the
 * sort. */
enum { MAX_UNMEASURED_BITS = 44, CELLS_PER_BLOCK = 3 << 10 };

/* How many bits the numbers up to `highest` need. */
static int bits_for(int64_t highest)
{
    return highest > 0 ? 64 - __builtin_clzll((uint64_t)highest) : 0;
}

static int64_t point_count(const struct cell_sort *sort)
{
    return sort->items.splits[sort->items.count];
}

struct measurement {
    const struct cell_sort *sort;
    struct cell_box *pieces;
};

static int measure_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct measurement *measurement = context;
    const struct cell_sort *sort = measurement->sort;
    PICK_F64_VARIANT(measure_cells, call)(sort->cells + begin * sort->dims, sort->dims, end - begin,
                                          sort->drops_outside,
                                          measurement->pieces + begin / POINTS_PER_PIECE);
    return O3L_OK;
}

static int measure(o3l_call *call, const struct cell_sort *sort, struct cell_box *box)
{
    int64_t pieces = pieces_of(point_count(sort), POINTS_PER_PIECE);
    struct measurement measurement = {sort, o3l_scratch(call, pieces, sizeof *box)};
    if (!measurement.pieces || for_each_piece(call, point_count(sort), measure_piece, &measurement))
        return O3L_FAILED;
    for (int64_t piece = 0; piece < pieces; piece++)
        for (int axis = 0; axis < sort->dims; axis++) {
            const struct cell_box *part = measurement.pieces + piece;
            if (!piece || part->low[axis] < box->low[axis])
                box->low[axis] = part->low[axis];
            if (!piece || part->high[axis] > box->high[axis])
                box->high[axis] = part->high[axis];
        }
    return O3L_OK;
}

/* Takes as many fields as fit a key, from `first` on, and returns the next. */
static int lay_out_key(struct cell_sort *sort, const struct cell_box *box, int first)
{
    int axis = first, shift = sort->records.low;
    memset(sort->fields, 0, sizeof sort->fields);
    for (; axis <= sort->dims; axis++) {
        int32_t low = axis < sort->dims ? box->low[axis] : 0;
        int bits =
            bits_for((axis < sort->dims ? (int64_t)box->high[axis] : sort->items.count - 1) - low);
        if (shift + bits > 64)
            break;
        sort->fields[axis] =
            (struct key_field){low, bits ? shift : 0, (uint32_t)(((uint64_t)1 << bits) - 1)};
        shift += bits;
    }
    sort->records.high = shift;
    return axis;
}

/* Sets the box to the whole grid, and tells whether that makes a short key. */
static bool fits_the_grid(struct cell_sort *sort, struct cell_box *box)
{
    for (int axis = 0; axis < sort->dims; axis++) {
        double last = cell_by_formula(sort->grid, axis, sort->grid->limit[axis]);
        if (!(last <= INT32_MAX))
            return false;
        box->high[axis] = (int32_t)last;
    }
    return lay_out_key(sort, box, 0) > sort->dims &&
           sort->records.high - sort->records.low <= MAX_UNMEASURED_BITS;
}

static int find_box(o3l_call *call, struct cell_sort *sort, struct cell_box *box)
{
    if (!sort->cells) {
        if (fits_the_grid(sort, box))
            return O3L_OK;
        int32_t *cells = o3l_scratch(call, point_count(sort) * sort->dims, sizeof *cells);
        if (!cells || find_cells(call, sort->grid, sort->points, cells, 0, point_count(sort)))
            return O3L_FAILED;
        sort->cells = cells;
    }
    return measure(call, sort, box);
}

static uint64_t item_field(const struct cell_sort *sort, int64_t item)
{
    struct key_field field = sort->fields[sort->dims];
    return ((uint64_t)item & field.mask) << field.shift;
}

/* The records of a piece start at the place of its first point. */
static int pack_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct cell_sort *sort = context;
    const int64_t *splits = sort->items.splits, dims = sort->dims, step = CELLS_PER_BLOCK / dims;
    int64_t kept = 0, item = o3l_row_of(splits, sort->items.count, begin);
    int32_t block[CELLS_PER_BLOCK];
    for (int64_t first = begin; first < end; first += step) {
        int64_t last = smaller(first + step, end);
        const int32_t *cells = sort->cells ? sort->cells + first * dims : block;
        if (!sort->cells) {
            const char *points =
                (const char *)sort->points + first * dims * o3l_item_bytes(sort->grid->dtype);
            PICK_VARIANT(cells_of_points, call, sort->grid->precision)(sort->grid, points, block, 0,
                                                                       last - first);
        }
        for (int64_t i = first, stop; i < last; i = stop) {
            while (splits[item + 1] <= i)
                item++;
            stop = smaller(splits[item + 1], last);
            kept += PICK_F64_VARIANT(pack_cells, call)(sort, cells + (i - first) * dims, stop - i,
                                                       item_field(sort, item) | (uint64_t)i,
                                                       sort->records.items + begin + kept);
        }
    }
    sort->piece_splits[begin / POINTS_PER_PIECE + 1] = kept;
    return O3L_OK;
}

static int close_gaps(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call, (void)end;
    const struct cell_sort *sort = context;
    const int64_t *kept = sort->piece_splits + begin / POINTS_PER_PIECE;
    memcpy(sort->records.spare + kept[0], sort->records.items + begin,
           (kept[1] - kept[0]) * sizeof(uint64_t));
    return O3L_OK;
}

static int pack_first_key(o3l_call *call, struct cell_sort *sort)
{
    int64_t count = point_count(sort), pieces = pieces_of(count, POINTS_PER_PIECE);
    if (for_each_piece(call, count, pack_piece, sort) ||
        prefix_sum(call, sort->piece_splits, pieces))
        return O3L_FAILED;
    sort->records.count = sort->piece_splits[pieces];
    if (pieces <= 1 || sort->piece_splits[pieces - 1] == (pieces - 1) * POINTS_PER_PIECE)
        return O3L_OK;
    if (for_each_piece(call, count, close_gaps, sort) != O3L_OK)
        return O3L_FAILED;
    swap_buffers(&sort->records);
    return O3L_OK;
}

static int pack_later_key(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cell_sort sort = *(const struct cell_sort *)context;
    for (int64_t place = begin; place < end; place++) {
        int64_t i = point_at(&sort.records, place);
        uint64_t record =
            item_field(&sort, o3l_row_of(sort.items.splits, sort.items.count, i)) | (uint64_t)i;
        for (int axis = 0; axis < sort.dims; axis++)
            record |= field_of(sort.fields[axis], sort.cells[i * sort.dims + axis]);
        sort.records.items[place] = record;
    }
    return O3L_OK;
}

/* Writes the records to the spare ones, with keys that tell neighbouring voxels apart: the place
 * where the voxel starts. The last key holds the item, so equal keys and cells make a voxel. */
static int number_voxels(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct cell_sort *sort = context;
    const struct records records = sort->records;
    const int64_t dims = sort->dims;
    for (int64_t place = begin; place < end; place++) {
        int64_t point = point_at(&records, place), before = larger(place - 1, 0);
        bool continues =
            place && !((records.items[place] ^ records.items[before]) >> records.low) &&
            !memcmp(sort->cells + point * dims, sort->cells + point_at(&records, before) * dims,
                    dims * sizeof(int32_t));
        uint64_t start = continues ? records.spare[before] >> records.low : (uint64_t)place;
        records.spare[place] = start << records.low | (uint64_t)point;
    }
    return O3L_OK;
}

static int count_starts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct cell_sort *sort = context;
    sort->piece_splits[begin / POINTS_PER_PIECE + 1] =
        PICK_F64_VARIANT(count_voxel_starts, call)(&sort->records, begin, end);
    return O3L_OK;
}

int sort_by_cell(o3l_call *call, struct cell_sort *sort)
{
    int64_t count = point_count(sort);
    struct records *records = &sort->records;
    struct cell_box box = {{0}, {0}};
    records->low = bits_for(count);
    if (find_box(call, sort, &box) ||
        !(sort->piece_splits =
              o3l_scratch(call, pieces_of(count, POINTS_PER_PIECE) + 1, sizeof(int64_t))) ||
        !(records->items = o3l_scratch(call, count + 1, sizeof(uint64_t))) ||
        !(records->spare = o3l_scratch(call, count + 1, sizeof(uint64_t))))
        return O3L_FAILED;
    int field = lay_out_key(sort, &box, 0);
    sort->has_one_key = field > sort->dims;
    if (pack_first_key(call, sort) || radix_sort(call, records))
        return O3L_FAILED;
    while (field <= sort->dims) {
        field = lay_out_key(sort, &box, field);
        if (for_each_piece(call, records->count, pack_later_key, sort) || radix_sort(call, records))
            return O3L_FAILED;
    }
    if (!sort->has_one_key) {
        if (serial_for(call, records->count, POINTS_PER_TASK, number_voxels, sort) != O3L_OK)
            return O3L_FAILED;
        swap_buffers(records);
    }
    int64_t pieces = pieces_of(records->count, POINTS_PER_PIECE);
    if (for_each_piece(call, records->count, count_starts, sort) ||
        prefix_sum(call, sort->piece_splits, pieces))
        return O3L_FAILED;
    sort->voxel_count = sort->piece_splits[pieces];
    return O3L_OK;
}

struct voxel_splits {
    const struct cell_sort *sort;
    int64_t *of_records, *by_item;
};

static int list_starts(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)end;
    const struct voxel_splits *splits = context;
    const int64_t *voxels = splits->sort->piece_splits + begin / POINTS_PER_PIECE;
    PICK_F64_VARIANT(list_voxel_starts, call)(&splits->sort->records, begin, voxels[1] - voxels[0],
                                              splits->of_records + voxels[0]);
    return O3L_OK;
}

/* By bisection. An item has no more voxels than points, which narrows the search for the next. */
static int split_items(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct voxel_splits *splits = context;
    const struct cell_sort *sort = splits->sort;
    for (int64_t item = begin, low = 0, previous = 0; item < end; item++) {
        int64_t start = sort->items.splits[item];
        for (int64_t high = smaller(low + start - previous, sort->voxel_count); low < high;) {
            int64_t middle = low + (high - low) / 2;
            if (point_at(&sort->records, splits->of_records[middle]) < start)
                low = middle + 1;
            else
                high = middle;
        }
        splits->by_item[item] = low;
        previous = start;
    }
    return O3L_OK;
}

int64_t *split_into_voxels(o3l_call *call, const struct cell_sort *sort, int64_t *splits)
{
    struct voxel_splits both = {sort, splits,
                                o3l_scratch(call, sort->items.count + 1, sizeof(int64_t))};
    splits[sort->voxel_count] = sort->records.count;
    if (!both.by_item || for_each_piece(call, sort->records.count, list_starts, &both) ||
        for_each_piece(call, sort->items.count + 1, split_items, &both))
        return NULL;
    return both.by_item;
}
