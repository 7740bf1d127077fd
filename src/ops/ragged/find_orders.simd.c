#include "core/simd/simd.h"
#include "scatter_tables.h"

ALWAYS_INLINE vec order_of(vec value, bool is_max, bool integers, bool from_infinity)
{
    const ivec sign = (ivec)splat((real)-0.0);
    if (integers)
        return (vec)((ivec)value ^ (is_max ? sign : ~sign));
    value = is_max ? value + 0 : 0 - value; /* Either makes the two zeros tie. */
    ivec order = (ivec)value ^ ((value < 0) | sign);
    if (from_infinity)
        return (vec)(order & (value > -INFINITY));
    return (vec)(order | (value != value)); // NOLINT: NaN wins
}

void VARIANT(find_orders)(const struct reduction *reduction, int64_t first, int64_t count,
                          void *orders)
{
    const real *values = (const real *)reduction->values + first;
    const bool is_max = reduction->reducer == REDUCE_MAX, integers = holds_integers(reduction);
    const bool from_infinity = reduction->starts_from_infinity;
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store((real *)orders + i, order_of(load(values + i), is_max, integers, from_infinity));
    if (i < count)
        store((real *)orders + i,
              order_of(load_first(values + i, count - i), is_max, integers, from_infinity));
}
