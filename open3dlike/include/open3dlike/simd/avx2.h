/* Part of simd.h. */
#include <immintrin.h>

#include "packing.h"

#if REAL_BYTES == 4
#define INTRINSIC(name) _mm256_##name##_ps
#define PACKING_ORDER packing_of_8
#else
#define INTRINSIC(name) _mm256_##name##_pd
#define PACKING_ORDER packing_of_4
#endif
#define DOUBLE_INTRINSIC(name) _mm256_##name##_pd

#include "x86.h"

ALWAYS_INLINE real across_lanes(vec v, vec (*join)(vec, vec))
{
    v = join(v, (vec)_mm256_permute2f128_ps((__m256)v, (__m256)v, 1));
    v = join(v, (vec)_mm256_permute_ps((__m256)v, _MM_SHUFFLE(1, 0, 3, 2)));
    if (LANES == 8)
        v = join(v, (vec)_mm256_permute_ps((__m256)v, _MM_SHUFFLE(2, 3, 0, 1)));
    return v[0];
}

ALWAYS_INLINE real lowest(vec v)
{
    return across_lanes(v, minimum);
}

ALWAYS_INLINE real highest(vec v)
{
    return across_lanes(v, maximum);
}

ALWAYS_INLINE vec choose(ivec mask, vec a, vec b)
{
    return INTRINSIC(blendv)(b, a, (vec)mask);
}

ALWAYS_INLINE lane_set lanes_of(ivec mask)
{
    return (lane_set)INTRINSIC(movemask)((vec)mask);
}

ALWAYS_INLINE lane_set lanes_at_most(vec a, vec b)
{
    return lanes_of(a <= b);
}

ALWAYS_INLINE int lane_count(lane_set lanes)
{
    return __builtin_popcount(lanes);
}

ALWAYS_INLINE vec load_first(const real *from, int64_t count)
{
    return INTRINSIC(maskload)(from, (__m256i)first_lanes(count));
}

ALWAYS_INLINE void store_packed(void *to, vec v, lane_set lanes)
{
    store(to, (vec)_mm256_permutevar8x32_ps((__m256)v, (__m256i)load(PACKING_ORDER[lanes])));
}
