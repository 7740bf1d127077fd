/* Part of vector.h: plain C for the operations that an instruction set lacks. */

#ifdef O3L_GENERIC_LANE_BY_LANE /* for vectors of 16 bytes */

O3L_ALWAYS_INLINE o3l_vec o3l_choose(o3l_ivec mask, o3l_vec a, o3l_vec b)
{
    return (o3l_vec)((mask & (o3l_ivec)a) | (~mask & (o3l_ivec)b));
}

O3L_ALWAYS_INLINE o3l_real o3l_lowest(o3l_vec v)
{
    o3l_real least = v[0];
    O3L_UNROLLED_FOR (int lane = 1; lane < O3L_LANES; lane++)
        least = v[lane] < least ? v[lane] : least;
    return least;
}

O3L_ALWAYS_INLINE o3l_real o3l_highest(o3l_vec v)
{
    return -o3l_lowest(-v);
}

O3L_ALWAYS_INLINE o3l_real o3l_sum_of_lanes(o3l_vec v)
{
    o3l_real sum = v[0];
    O3L_UNROLLED_FOR (int lane = 1; lane < O3L_LANES; lane++)
        sum += v[lane];
    return sum;
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_at_most(o3l_vec a, o3l_vec b)
{
    return o3l_lanes_of(a <= b);
}

O3L_ALWAYS_INLINE int o3l_lane_count(o3l_lane_set lanes)
{
    /* The bit counts of 0 to 15, a hexadecimal digit each. */
    return (int)(0x4332322132212110U >> 4 * lanes & 15);
}

O3L_ALWAYS_INLINE o3l_vec o3l_load_first(const o3l_real *from, int64_t count)
{
    o3l_ivec v = {0};
    O3L_UNROLLED_FOR (int lane = 0; lane < O3L_LANES; lane++) {
        o3l_lane_int bits = 0;
        if (lane < count)
            memcpy(&bits, from + lane, sizeof bits);
        v[lane] = bits;
    }
    return (o3l_vec)v;
}

O3L_ALWAYS_INLINE void o3l_store_packed(void *to, o3l_vec v, o3l_lane_set lanes)
{
    char *next = to;
    O3L_UNROLLED_FOR (int lane = 0; lane < O3L_LANES; lane++) {
        o3l_real value = v[lane];
        memcpy(next, &value, sizeof value);
        next += (lanes >> lane & 1) * sizeof value;
    }
}

#endif

#if !O3L_HAS_UINT32_MINIMUM
O3L_ALWAYS_INLINE o3l_u32vec o3l_minimum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return a ^ ((a ^ b) & (o3l_u32vec)(a > b));
}

O3L_ALWAYS_INLINE o3l_u32vec o3l_maximum_uint32(o3l_u32vec a, o3l_u32vec b)
{
    return b ^ ((a ^ b) & (o3l_u32vec)(a > b));
}
#endif

#ifdef O3L_GENERIC_ROUND_DOWN
O3L_ALWAYS_INLINE o3l_vec o3l_round_down(o3l_vec v)
{
    /* From here on every value is whole, so adding it and taking it away rounds to nearest. */
    const o3l_real all_whole = REAL_BYTES == 4 ? 0x1p23 : 0x1p52;
    o3l_ivec sign = (o3l_ivec)v & (o3l_ivec)o3l_splat((o3l_real)-0.0);
    o3l_vec shift = (o3l_vec)((o3l_ivec)o3l_splat(all_whole) | sign);
    o3l_vec nearest = o3l_choose(o3l_absolute(v) < all_whole, (v + shift) - shift, v);
    return nearest - (o3l_vec)((nearest > v) & (o3l_ivec)o3l_splat(1));
}
#endif

#ifdef O3L_GENERIC_STORE_FIRST
O3L_ALWAYS_INLINE void o3l_store_first(o3l_real *to, o3l_vec v, int64_t count)
{
    char bytes[sizeof v];
    o3l_store(bytes, v);
    O3L_UNROLLED_FOR (int size = O3L_LANES, done = 0; size > 0; size /= 2) {
        if (count & size) {
            memcpy(to + done, bytes + done * sizeof *to, size * sizeof *to);
            done += size;
        }
    }
}
#endif
