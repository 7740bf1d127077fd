/* Plain loops, which the compiler vectorises. */
#include "representatives.h"

#include "core/random.h"
#include "core/simd/simd.h"

ALWAYS_INLINE void hash_each(const int32_t *restrict cells, int dims, int64_t count, int bits,
                             const uint32_t *factors, bool coarse, int32_t *restrict slots)
{
    for (int64_t i = 0; i < count; i++) {
        uint32_t hash = 0, in_tile = 0;
        for (int axis = 0; axis < dims; axis++) {
            uint32_t cell = (uint32_t)cells[i * dims + axis];
            hash += (cell >> (coarse ? 6 : axis < 2 ? 2 : 0)) * factors[axis];
            if (!coarse && axis < 2)
                in_tile |= (cell & 3) << 2 * axis;
        }
        hash = (hash ^ hash >> 15) * 0x2c1b3c6dU;
        slots[i] = (int32_t)(hash >> (32 - bits) ^ in_tile);
    }
}

void VARIANT(hash_cells)(const int32_t *cells, int dims, int64_t count, int bits, int round,
                         bool coarse, int32_t *slots)
{
    uint32_t factors[MAX_DIMS] = {0};
    for (int axis = 0; axis < dims; axis++)
        factors[axis] = (uint32_t)mix_bits((uint64_t)round * MAX_DIMS + axis) | 1;
    if (dims == 3 && coarse)
        hash_each(cells, 3, count, bits, factors, true, slots);
    else if (dims == 3)
        hash_each(cells, 3, count, bits, factors, false, slots);
    else if (dims == 2 && !coarse)
        hash_each(cells, 2, count, bits, factors, false, slots);
    else
        hash_each(cells, dims, count, bits, factors, coarse, slots);
}
