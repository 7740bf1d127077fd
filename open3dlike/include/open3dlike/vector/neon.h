/* Part of vector.h: little-endian AArch64. */
#include <arm_neon.h>

#define O3L_VECTOR_REGISTERS 32
#define O3L_HAS_FUSED_MULTIPLY_ADD 1
#define O3L_HAS_INT64_COMPARE 1
#define O3L_HAS_UINT32_MINIMUM 1

#if REAL_BYTES == 4
#define O3L_NEON(name) name##q_f32
typedef uint32x4_t o3l_neon_mask;
#else
#define O3L_NEON(name) name##q_f64
typedef uint64x2_t o3l_neon_mask;
#endif

/* Two instructions, since fminnm passes over a quiet NaN but not over a signalling one. */
O3L_ALWAYS_INLINE o3l_vec o3l_minimum(o3l_vec a, o3l_vec b)
{
    return O3L_NEON(vbsl)((o3l_neon_mask)(a < b), a, b);
}

O3L_ALWAYS_INLINE o3l_vec o3l_maximum(o3l_vec a, o3l_vec b)
{
    return O3L_NEON(vbsl)((o3l_neon_mask)(a > b), a, b);
}

O3L_ALWAYS_INLINE o3l_dvec o3l_minimum_double(o3l_dvec a, o3l_dvec b)
{
    return vminnmq_f64(a, b);
}

O3L_ALWAYS_INLINE o3l_dvec o3l_maximum_double(o3l_dvec a, o3l_dvec b)
{
    return vmaxnmq_f64(a, b);
}

O3L_ALWAYS_INLINE o3l_u32vec o3l_minimum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return vminq_u32(a, b);
}

O3L_ALWAYS_INLINE o3l_u32vec o3l_maximum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return vmaxq_u32(a, b);
}

O3L_ALWAYS_INLINE o3l_real o3l_lowest(o3l_vec v)
{
    return O3L_NEON(vminnmv)(v);
}

O3L_ALWAYS_INLINE o3l_real o3l_highest(o3l_vec v)
{
    return O3L_NEON(vmaxnmv)(v);
}

O3L_ALWAYS_INLINE o3l_real o3l_sum_of_lanes(o3l_vec v)
{
    return O3L_NEON(vaddv)(v);
}

O3L_ALWAYS_INLINE o3l_vec o3l_choose(o3l_ivec mask, o3l_vec a, o3l_vec b)
{
    return O3L_NEON(vbsl)((o3l_neon_mask)mask, a, b);
}

O3L_ALWAYS_INLINE bool o3l_any_lane(o3l_ivec mask)
{
    /* One pairwise step folds the mask into 64 bits, which is quicker than a reduction. */
    uint32x4_t words = (uint32x4_t)mask;
    return vgetq_lane_u64((uint64x2_t)vpmaxq_u32(words, words), 0) != 0;
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_of(o3l_ivec mask)
{
#if REAL_BYTES == 4
    return vaddvq_u32((uint32x4_t)mask & (uint32x4_t){1, 2, 4, 8});
#else
    return (o3l_lane_set)vaddvq_u64((uint64x2_t)mask & (uint64x2_t){1, 2});
#endif
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_at_most(o3l_vec a, o3l_vec b)
{
    return o3l_lanes_of((o3l_ivec)(a <= b));
}

O3L_ALWAYS_INLINE int o3l_lane_count(o3l_lane_set lanes)
{
    /* The bit counts of 0 to 15, a hexadecimal digit each: popcount would go through a vector. */
    return (int)(0x4332322132212110U >> 4 * lanes & 15);
}

O3L_ALWAYS_INLINE o3l_vec o3l_load_first(const o3l_real *from, int64_t count)
{
    if (count >= O3L_LANES)
        return o3l_load(from);
    int64_t bytes = count * REAL_BYTES;
    uint64_t low = 0;
    uint32_t last = 0;
    if (bytes & 8)
        memcpy(&low, from, 8);
    if (bytes & 4)
        memcpy(&last, from + count - 1, 4);
    return (o3l_vec)(bytes & 8 ? (uint64x2_t){low, last} : (uint64x2_t){last, 0});
}

O3L_ALWAYS_INLINE void o3l_store_first(o3l_real *to, o3l_vec v, int64_t count)
{
    if (count >= O3L_LANES) {
        o3l_store(to, v);
        return;
    }
    int64_t bytes = count * REAL_BYTES;
    uint64_t low = ((uint64x2_t)v)[0];
    uint32_t last = bytes & 8 ? ((uint32x4_t)v)[2] : ((uint32x4_t)v)[0];
    if (bytes & 8)
        memcpy(to, &low, 8);
    if (bytes & 4)
        memcpy(to + count - 1, &last, 4);
}

/* Compresses by table look-up: for each set of lanes, the bytes to bring to the front. */
O3L_ALWAYS_INLINE void o3l_store_packed(void *to, o3l_vec v, o3l_lane_set lanes)
{
    enum { W0 = 0x03020100, W1 = 0x07060504, W2 = 0x0b0a0908, W3 = 0x0f0e0d0c };
    static const uint32_t orders[][4] = {
#if REAL_BYTES == 4
        {0},      {W0},         {W1},         {W0, W1},         {W2},     {W0, W2},
        {W1, W2}, {W0, W1, W2}, {W3},         {W0, W3},         {W1, W3}, {W0, W1, W3},
        {W2, W3}, {W0, W2, W3}, {W1, W2, W3}, {W0, W1, W2, W3},
#else
        {0},
        {W0, W1},
        {W2, W3},
        {W0, W1, W2, W3},
#endif
    };
    o3l_store(to, (o3l_vec)vqtbl1q_u8((uint8x16_t)v, (uint8x16_t)vld1q_u32(orders[lanes])));
}

O3L_ALWAYS_INLINE o3l_vec o3l_multiply_add(o3l_vec a, o3l_vec b, o3l_vec c)
{
    return O3L_NEON(vfma)(c, a, b);
}

O3L_ALWAYS_INLINE o3l_vec o3l_square_root(o3l_vec v)
{
    return O3L_NEON(vsqrt)(v);
}

O3L_ALWAYS_INLINE o3l_vec o3l_round_down(o3l_vec v)
{
    return O3L_NEON(vrndm)(v);
}
