/* Records fill the lanes of the f64 variants. The plain loops are for the compiler to vectorise. */
#include "cell_sort.h"

#include "core/simd/simd.h"

#if REAL_BYTES == 8

enum { POINTS_PER_PERIOD = 32 };

/* No record has all bits set, since no index has. */
static const uint64_t DROPPED = UINT64_MAX;

/* Cells stay interleaved, and each place of a period keeps its own extremes. The lowest is taken
 * without a sign: after a shift by 2^31, or else with the negative cells above all others. */
void VARIANT(measure_cells)(const int32_t *cells, int dims, int64_t count, bool drops_outside,
                            struct cell_box *box)
{
    const uint32_t bias = drops_outside ? 0 : 1U << 31;
    const int64_t period = (int64_t)dims * POINTS_PER_PERIOD;
    uint32_t lows[MAX_DIMS * POINTS_PER_PERIOD] = {0};
    int32_t highs[MAX_DIMS * POINTS_PER_PERIOD] = {0};
    for (int64_t at = 0; at < period; at++) {
        lows[at] = INT32_MAX ^ bias;
        highs[at] = INT32_MIN;
    }
    for (int64_t first = 0; first < count * dims; first += period)
        for (int64_t at = 0, stop = smaller(period, count * dims - first); at < stop; at++) {
            int32_t cell = cells[first + at];
            lows[at] = ((uint32_t)cell ^ bias) < lows[at] ? (uint32_t)cell ^ bias : lows[at];
            highs[at] = cell > highs[at] ? cell : highs[at];
        }
    for (int axis = 0; axis < dims; axis++) {
        int64_t low = lows[axis], high = highs[axis];
        for (int64_t at = axis; at < period; at += dims) {
            low = smaller(low, lows[at]);
            high = larger(high, highs[at]);
        }
        box->low[axis] = (int32_t)((uint32_t)low ^ bias);
        box->high[axis] = (int32_t)high;
    }
}

/* Returns whether any record is DROPPED. */
ALWAYS_INLINE bool pack_each(const struct cell_sort sort, const int32_t *restrict cells, int dims,
                             int64_t count, uint64_t base, uint64_t *restrict records)
{
    const int32_t drops = sort.drops_outside ? -1 : 0;
    int32_t all_signs = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t record = base + (uint64_t)i;
        int32_t signs = 0;
        for (int axis = 0; axis < dims; axis++) {
            int32_t cell = cells[i * dims + axis];
            record |= field_of(sort.fields[axis], cell);
            signs |= cell;
        }
        records[i] = record | (uint64_t)(int64_t)((signs & drops) >> 31);
        all_signs |= signs;
    }
    return (all_signs & drops) < 0;
}

int64_t VARIANT(pack_cells)(const struct cell_sort *sort, const int32_t *cells, int64_t count,
                            uint64_t base, uint64_t *records)
{
    bool dropped = sort->dims == 3   ? pack_each(*sort, cells, 3, count, base, records)
                   : sort->dims == 2 ? pack_each(*sort, cells, 2, count, base, records)
                                     : pack_each(*sort, cells, sort->dims, count, base, records);
    if (!dropped)
        return count;
    int64_t kept = 0, i = 0;
    for (; i + LANES <= count; i += LANES) {
        vec some = load(records + i);
        lane_set stay = lanes_of((uvec)some != DROPPED);
        store_packed(records + kept, some, stay);
        kept += lane_count(stay);
    }
    for (; i < count; i++)
        kept += (records[kept] = records[i]) != DROPPED;
    return kept;
}

int64_t VARIANT(count_voxel_starts)(const struct records *records, int64_t begin, int64_t end)
{
    const uint64_t *items = records->items;
    int64_t count = begin == 0;
    for (int64_t place = larger(begin, 1), low = records->low; place < end; place++)
        count += (items[place] ^ items[place - 1]) >> low != 0;
    return count;
}

void VARIANT(list_voxel_starts)(const struct records *records, int64_t begin, int64_t count,
                                int64_t *starts)
{
    const uint64_t *items = records->items;
    const int low = records->low;
    int64_t found = 0, place = begin;
    if (begin == 0)
        starts[found++] = place++;
    /* While a vector of starts is still to come, so are that many records. */
    for (; found + LANES <= count; place += LANES) {
        lane_set differ =
            lanes_of(((uvec)load(items + place) ^ (uvec)load(items + place - 1)) >> low != 0);
        store_packed(starts + found, (vec)(lane_numbers() + place), differ);
        found += lane_count(differ);
    }
    for (; found < count; place++) {
        starts[found] = place;
        found += (items[place] ^ items[place - 1]) >> low != 0;
    }
}

#endif
