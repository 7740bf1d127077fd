/* Part of vector.h. */
#include <immintrin.h>

#define O3L_VECTOR_REGISTERS 16
#define O3L_HAS_FUSED_MULTIPLY_ADD 1
#define O3L_HAS_INT64_COMPARE 1
#define O3L_HAS_UINT32_MINIMUM 1

#define O3L_GENERIC_STORE_FIRST /* The masked store is microcoded on Zen. */

#define O3L_X86_FLOAT(name) _mm256_##name##_ps
#define O3L_X86_DOUBLE(name) _mm256_##name##_pd
#include "x86.h"

O3L_ALWAYS_INLINE o3l_u32vec o3l_minimum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return (o3l_u32vec)_mm256_min_epu32((__m256i)a, (__m256i)b);
}

O3L_ALWAYS_INLINE o3l_u32vec o3l_maximum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return (o3l_u32vec)_mm256_max_epu32((__m256i)a, (__m256i)b);
}

O3L_ALWAYS_INLINE o3l_vec o3l_add_vectors(o3l_vec a, o3l_vec b)
{
    return a + b;
}

O3L_ALWAYS_INLINE o3l_real o3l_across_lanes(o3l_vec v, o3l_vec (*join)(o3l_vec, o3l_vec))
{
    v = join(v, (o3l_vec)_mm256_permute2f128_ps((__m256)v, (__m256)v, 1));
    v = join(v, (o3l_vec)_mm256_permute_ps((__m256)v, _MM_SHUFFLE(1, 0, 3, 2)));
    if (O3L_LANES == 8)
        v = join(v, (o3l_vec)_mm256_permute_ps((__m256)v, _MM_SHUFFLE(2, 3, 0, 1)));
    return v[0];
}

O3L_ALWAYS_INLINE o3l_real o3l_lowest(o3l_vec v)
{
    return o3l_across_lanes(v, o3l_minimum);
}

O3L_ALWAYS_INLINE o3l_real o3l_highest(o3l_vec v)
{
    return o3l_across_lanes(v, o3l_maximum);
}

O3L_ALWAYS_INLINE o3l_real o3l_sum_of_lanes(o3l_vec v)
{
    return o3l_across_lanes(v, o3l_add_vectors);
}

O3L_ALWAYS_INLINE o3l_vec o3l_choose(o3l_ivec mask, o3l_vec a, o3l_vec b)
{
    return O3L_X86(blendv)(b, a, (o3l_vec)mask);
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_of(o3l_ivec mask)
{
    return (o3l_lane_set)O3L_X86(movemask)((o3l_vec)mask);
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_at_most(o3l_vec a, o3l_vec b)
{
    return o3l_lanes_of(a <= b);
}

O3L_ALWAYS_INLINE int o3l_lane_count(o3l_lane_set lanes)
{
    return __builtin_popcount(lanes);
}

O3L_ALWAYS_INLINE o3l_vec o3l_load_first(const o3l_real *from, int64_t count)
{
    return O3L_X86(maskload)(from, (__m256i)o3l_first_lanes(count));
}

O3L_ALWAYS_INLINE o3l_vec o3l_round_down(o3l_vec v)
{
    return O3L_X86(floor)(v);
}

/* AVX2 has no compress instruction. For each set of lanes, a table lists the 32-bit words to bring
 * to the front, a hexadecimal digit each and the first lowest. O3L_PACK_n gives the entries for the
 * lanes up to n, given the digits of the higher lanes. */
#if REAL_BYTES == 4
#define O3L_PACK_LANE(higher, n) ((higher) << 4 | (n))
#else
#define O3L_PACK_LANE(higher, n) ((higher) << 8 | (0x10 + 0x22 * (n)))
#endif
#define O3L_PACK_0(higher) (higher), O3L_PACK_LANE(higher, 0)
#define O3L_PACK_1(higher) O3L_PACK_0(higher), O3L_PACK_0(O3L_PACK_LANE(higher, 1))
#define O3L_PACK_2(higher) O3L_PACK_1(higher), O3L_PACK_1(O3L_PACK_LANE(higher, 2))
#define O3L_PACK_3(higher) O3L_PACK_2(higher), O3L_PACK_2(O3L_PACK_LANE(higher, 3))
#define O3L_PACK_4(higher) O3L_PACK_3(higher), O3L_PACK_3(O3L_PACK_LANE(higher, 4))
#define O3L_PACK_5(higher) O3L_PACK_4(higher), O3L_PACK_4(O3L_PACK_LANE(higher, 5))
#define O3L_PACK_6(higher) O3L_PACK_5(higher), O3L_PACK_5(O3L_PACK_LANE(higher, 6))
#define O3L_PACK_7(higher) O3L_PACK_6(higher), O3L_PACK_6(O3L_PACK_LANE(higher, 7))

O3L_ALWAYS_INLINE void o3l_store_packed(void *to, o3l_vec v, o3l_lane_set lanes)
{
#if REAL_BYTES == 4
    static const uint32_t digits[] = {O3L_PACK_7(0U)};
#else
    static const uint32_t digits[] = {O3L_PACK_3(0U)};
#endif
    __m256i order = _mm256_srlv_epi32(_mm256_set1_epi32((int)digits[lanes]),
                                      _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28));
    o3l_store(to, (o3l_vec)_mm256_permutevar8x32_ps((__m256)v, order));
}
