#include "representatives.h"

#include "core/random.h"
#include "core/simd/simd.h"

#if REAL_BYTES == 4

enum { ROWS_PER_BLOCK = 512 };

/* A plain loop, which the compiler vectorises. */
ALWAYS_INLINE void hash_each(struct cell_hash hash, const int32_t *restrict cells, int dims,
                             int64_t count, bool coarse, int32_t *restrict slots)
{
    uint32_t factors[2 * MAX_DIMS] = {0};
    for (int axis = 0; axis < dims; axis++)
        factors[axis] = (uint32_t)mix_bits((uint64_t)hash.round * 2 * MAX_DIMS + axis) | 1;
    for (int64_t i = 0; i < count; i++) {
        uint32_t sum = 0, in_tile = 0;
        for (int axis = 0; axis < dims; axis++) {
            uint32_t cell = (uint32_t)cells[i * dims + axis];
            sum += (cell >> (coarse ? hash.block_bits : axis < 2 ? 2 : 0)) * factors[axis];
            if (!coarse && axis < 2)
                in_tile |= (cell & 3) << 2 * axis;
        }
        sum = (sum ^ sum >> 15) * 0x2c1b3c6dU;
        slots[i] = (int32_t)(sum >> (32 - hash.bits) ^ in_tile);
    }
}

void VARIANT(hash_cells)(struct cell_hash hash, const int32_t *cells, int dims, int64_t count,
                         int32_t *slots)
{
    bool coarse = hash.block_bits > 0;
    if (dims == 3 && coarse)
        hash_each(hash, cells, 3, count, true, slots);
    else if (dims == 3)
        hash_each(hash, cells, 3, count, false, slots);
    else if (dims == 2 && !coarse)
        hash_each(hash, cells, 2, count, false, slots);
    else if (dims == 6 && !coarse)
        hash_each(hash, cells, 6, count, false, slots);
    else
        hash_each(hash, cells, dims, count, coarse, slots);
}

ALWAYS_INLINE bool same_cell(const int32_t *a, const int32_t *b, int dims)
{
    uint64_t difference = dims % 2 ? (uint32_t)(a[dims - 1] ^ b[dims - 1]) : 0;
    for (int axis = 0; axis + 1 < dims; axis += 2) {
        uint64_t pair_a, pair_b;
        memcpy(&pair_a, a + axis, sizeof pair_a);
        memcpy(&pair_b, b + axis, sizeof pair_b);
        difference |= pair_a ^ pair_b;
    }
    return !difference;
}

/* Lists the rows that do not hold their own number, and returns how many. With `counts` it lists
 * what they hold instead, and the other rows get -1. */
ALWAYS_INLINE int64_t list_others(int32_t *held, int64_t begin, int64_t end, bool counts,
                                  int32_t *others)
{
    int64_t count = 0, i = begin;
    for (; i + LANES <= end; i += LANES) {
        ivec rows = lane_numbers() + (int32_t)i, values = (ivec)load(held + i),
             own = values == rows;
        lane_set differ = lanes_of(own) ^ ALL_LANES;
        store_packed(others + count, (vec)(counts ? values : rows), differ);
        count += lane_count(differ);
        if (counts)
            store(held + i, (vec)(values | own));
    }
    for (; i < end; i++)
        if (held[i] != i)
            others[count++] = counts ? held[i] : (int32_t)i;
        else if (counts)
            held[i] = -1;
    return count;
}

/* A representative comes before the rows that it stands for, so its count has been started. */
void VARIANT(count_represented)(int32_t *representatives, int64_t begin, int64_t end)
{
    for (; begin < end; begin += ROWS_PER_BLOCK) {
        int32_t others[ROWS_PER_BLOCK];
        int64_t count =
            list_others(representatives, begin, smaller(begin + ROWS_PER_BLOCK, end), true, others);
        for (int64_t i = 0; i < count; i++)
            representatives[others[i]]--;
    }
}

/* Short loops keep more loads in flight than one with two lookups in a row. A row that holds its
 * own slot needs no comparison, and in a sparse cloud most do. */
ALWAYS_INLINE int32_t *look_up_each(const int32_t *table, const int32_t *cells, int dims,
                                    int32_t *slots, int64_t begin, int64_t end, int32_t *collided)
{
    for (int64_t first = begin; first < end; first += ROWS_PER_BLOCK) {
        int64_t last = smaller(first + ROWS_PER_BLOCK, end), i;
        for (int64_t row = first; row < last; row++)
            slots[row] = table[slots[row]];
        int32_t others[ROWS_PER_BLOCK];
        int64_t count = list_others(slots, first, last, false, others);
        bool differs[ROWS_PER_BLOCK];
        for (i = 0; i < count; i++) {
            int64_t row = others[i];
            differs[i] = !same_cell(cells + row * dims, cells + (int64_t)slots[row] * dims, dims);
        }
        for (i = 0; i < count; i++) {
            *collided = others[i];
            collided += differs[i];
        }
    }
    return collided;
}

int32_t *VARIANT(look_up_slots)(const int32_t *table, const int32_t *cells, int dims,
                                int32_t *slots, int64_t begin, int64_t end, int32_t *collided)
{
    return dims == 3   ? look_up_each(table, cells, 3, slots, begin, end, collided)
           : dims == 2 ? look_up_each(table, cells, 2, slots, begin, end, collided)
                       : look_up_each(table, cells, dims, slots, begin, end, collided);
}

ALWAYS_INLINE void find_each_run(const int32_t *cells, int64_t dims, int64_t count,
                                 struct runs *runs)
{
    int32_t *starts = runs->starts;
    int64_t found = 1, copied = 0;
    starts[0] = 0;
    for (int64_t first = 1; first < count; first += ROWS_PER_BLOCK) {
        int64_t rows = smaller(count - first, ROWS_PER_BLOCK), i = 0;
        const int32_t *block = cells + first * dims;
        int32_t changes[ROWS_PER_BLOCK * 2 * MAX_DIMS], changed[ROWS_PER_BLOCK];
        for (int64_t at = 0; at < rows * dims; at++)
            changes[at] = block[at] ^ block[at - dims];
        for (int64_t row = 0; row < rows; row++) {
            int32_t any = 0;
            for (int64_t axis = 0; axis < dims; axis++)
                // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the loop above sets it
                any |= changes[row * dims + axis];
            changed[row] = any;
        }
        for (; i + LANES <= rows; i += LANES) {
            lane_set is_new = lanes_of((ivec)load(changed + i) != 0);
            store_packed(starts + found, (vec)(lane_numbers() + (int32_t)(first + i)), is_new);
            found += lane_count(is_new);
        }
        for (; i < rows; i++)
            if (changed[i])
                starts[found++] = (int32_t)(first + i);
        for (int32_t *to = runs->cells; copied < found; copied++)
            memcpy(to + copied * dims, cells + starts[copied] * dims, dims * sizeof *cells);
    }
    starts[runs->count = found] = (int32_t)count;
}

void VARIANT(find_runs)(const int32_t *cells, int dims, int64_t count, struct runs *runs)
{
    if (dims == 3)
        find_each_run(cells, 3, count, runs);
    else if (dims == 2)
        find_each_run(cells, 2, count, runs);
    else
        find_each_run(cells, dims, count, runs);
}

/* Most runs are filled without a branch, by writing past their end. The next run overwrites that.
 */
void VARIANT(expand_runs)(const struct runs *shared, bool counts, int32_t *representatives)
{
    enum { ROWS_PER_FILL = 16 };
    const struct runs runs = *shared;
    for (int64_t run = 0, last_fill = runs.starts[runs.count] - ROWS_PER_FILL; run < runs.count;
         run++) {
        int64_t start = runs.starts[run], stop = runs.starts[run + 1], row = start;
        int32_t representative = runs.starts[runs.representatives[run]];
        for (; row < stop && row <= last_fill; row += ROWS_PER_FILL)
            UNROLLED_FOR (int64_t i = 0; i < ROWS_PER_FILL; i += LANES)
                store(representatives + row + i, (vec)splat_int(representative));
        for (; row < stop; row++)
            representatives[row] = representative;
        if (counts) {
            int32_t so_far = representatives[representative];
            representatives[representative] = (so_far & so_far >> 31) - (int32_t)(stop - start);
        }
    }
}

#endif
