/* Part of vector.h. */
#ifdef EMULATE_AVX512 /* Tests this variant on a CPU that lacks it. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>
#define O3L_GENERIC_ROUND_DOWN
#define O3L_GENERIC_STORE_FIRST
#else
#include <immintrin.h>
#endif

#define O3L_VECTOR_REGISTERS 32
#define O3L_HAS_FUSED_MULTIPLY_ADD 1
#define O3L_HAS_INT64_COMPARE 1
#define O3L_HAS_UINT32_MINIMUM 1

#define O3L_X86_FLOAT(name) _mm512_##name##_ps
#define O3L_X86_DOUBLE(name) _mm512_##name##_pd
#include "x86.h"

O3L_ALWAYS_INLINE o3l_u32vec o3l_minimum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return (o3l_u32vec)_mm512_min_epu32((__m512i)a, (__m512i)b);
}

O3L_ALWAYS_INLINE o3l_u32vec o3l_maximum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return (o3l_u32vec)_mm512_max_epu32((__m512i)a, (__m512i)b);
}

O3L_ALWAYS_INLINE o3l_vec o3l_swap_lanes(o3l_vec v, int distance)
{
    return O3L_X86(permutexvar)((__m512i)(o3l_lane_numbers() ^ distance), v);
}

O3L_ALWAYS_INLINE o3l_real o3l_lowest(o3l_vec v)
{
    O3L_UNROLLED_FOR (int half = O3L_LANES / 2; half > 0; half /= 2)
        v = o3l_minimum(v, o3l_swap_lanes(v, half));
    return v[0];
}

O3L_ALWAYS_INLINE o3l_real o3l_highest(o3l_vec v)
{
    return -o3l_lowest(-v);
}

O3L_ALWAYS_INLINE o3l_real o3l_sum_of_lanes(o3l_vec v)
{
    O3L_UNROLLED_FOR (int half = O3L_LANES / 2; half > 0; half /= 2)
        v += o3l_swap_lanes(v, half);
    return v[0];
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_of(o3l_ivec mask)
{
#if REAL_BYTES == 4
    return _mm512_movepi32_mask((__m512i)mask);
#else
    return _mm512_movepi64_mask((__m512i)mask);
#endif
}

O3L_ALWAYS_INLINE o3l_vec o3l_choose(o3l_ivec mask, o3l_vec a, o3l_vec b)
{
    return O3L_X86(mask_blend)(o3l_lanes_of(mask), b, a);
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_at_most(o3l_vec a, o3l_vec b)
{
#if REAL_BYTES == 4
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#else
    return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
#endif
}

O3L_ALWAYS_INLINE int o3l_lane_count(o3l_lane_set lanes)
{
    return __builtin_popcount(lanes);
}

O3L_ALWAYS_INLINE void o3l_store_packed(void *to, o3l_vec v, o3l_lane_set lanes)
{
    /* Compressing straight to memory is microcoded on Zen 4. */
    o3l_store(to, O3L_X86(maskz_compress)(lanes, v));
}

#ifdef EMULATE_AVX512

/* SIMDe's masked load reads every lane. */
O3L_ALWAYS_INLINE o3l_vec o3l_load_first(const o3l_real *from, int64_t count)
{
    o3l_vec v = {0};
    memcpy(&v, from, (size_t)count * sizeof *from);
    return v;
}

#else

O3L_ALWAYS_INLINE o3l_vec o3l_load_first(const o3l_real *from, int64_t count)
{
    return O3L_X86(maskz_loadu)(o3l_lanes_below(count), from);
}

O3L_ALWAYS_INLINE void o3l_store_first(o3l_real *to, o3l_vec v, int64_t count)
{
    O3L_X86(mask_storeu)(to, o3l_lanes_below(count), v);
}

O3L_ALWAYS_INLINE o3l_vec o3l_round_down(o3l_vec v)
{
    return O3L_X86(floor)(v);
}

#endif
