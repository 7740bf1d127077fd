/* Part of simd.h. */
#ifdef EMULATE_AVX512 /* Tests this variant on a CPU that lacks it. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#else
#include <immintrin.h>
#endif

#if REAL_BYTES == 4
#define INTRINSIC(name) _mm512_##name##_ps
#define COMPARE _mm512_cmp_ps_mask
#define SIGNS _mm512_movepi32_mask
#else
#define INTRINSIC(name) _mm512_##name##_pd
#define COMPARE _mm512_cmp_pd_mask
#define SIGNS _mm512_movepi64_mask
#endif
#define DOUBLE_INTRINSIC(name) _mm512_##name##_pd

#include "x86.h"

ALWAYS_INLINE real lowest(vec v)
{
    UNROLLED_FOR (int half = LANES / 2; half > 0; half /= 2)
        v = minimum(v, INTRINSIC(permutexvar)((__m512i)(lane_numbers() ^ half), v));
    return v[0];
}

ALWAYS_INLINE real highest(vec v)
{
    return -lowest(-v);
}

ALWAYS_INLINE lane_set lanes_of(ivec mask)
{
    return SIGNS((__m512i)mask);
}

ALWAYS_INLINE vec choose(ivec mask, vec a, vec b)
{
    return INTRINSIC(mask_blend)(lanes_of(mask), b, a);
}

ALWAYS_INLINE lane_set lanes_at_most(vec a, vec b)
{
    return COMPARE(a, b, _CMP_LE_OQ);
}

ALWAYS_INLINE int lane_count(lane_set lanes)
{
    return __builtin_popcount(lanes);
}

ALWAYS_INLINE vec load_first(const real *from, int64_t count)
{
#ifdef EMULATE_AVX512 /* SIMDe's masked load reads every lane. */
    vec v = {0};
    memcpy(&v, from, (size_t)count * sizeof(real));
    return v;
#else
    return INTRINSIC(maskz_loadu)(lanes_below(count), from);
#endif
}

ALWAYS_INLINE void store_packed(void *to, vec v, lane_set lanes)
{
    /* Compressing straight to memory is microcoded on Zen 4. */
    store(to, INTRINSIC(maskz_compress)(lanes, v));
}
