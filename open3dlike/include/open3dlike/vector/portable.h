/* Part of vector.h: for any CPU that has no file of its own. */
#define O3L_VECTOR_REGISTERS 16
#define O3L_HAS_FUSED_MULTIPLY_ADD 0
#define O3L_HAS_INT64_COMPARE 0
#define O3L_HAS_UINT32_MINIMUM 0

#define O3L_GENERIC_LANE_BY_LANE
#define O3L_GENERIC_ROUND_DOWN
#define O3L_GENERIC_STORE_FIRST

O3L_ALWAYS_INLINE o3l_vec o3l_minimum(o3l_vec a, o3l_vec b)
{
    return o3l_choose(a < b, a, b);
}

O3L_ALWAYS_INLINE o3l_vec o3l_maximum(o3l_vec a, o3l_vec b)
{
    return o3l_choose(a > b, a, b);
}

O3L_ALWAYS_INLINE o3l_dvec o3l_minimum_double(o3l_dvec a, o3l_dvec b)
{
    return (o3l_dvec)o3l_choose((o3l_ivec)(a < b), (o3l_vec)a, (o3l_vec)b);
}

O3L_ALWAYS_INLINE o3l_dvec o3l_maximum_double(o3l_dvec a, o3l_dvec b)
{
    return (o3l_dvec)o3l_choose((o3l_ivec)(a > b), (o3l_vec)a, (o3l_vec)b);
}

O3L_ALWAYS_INLINE o3l_lane_set o3l_lanes_of(o3l_ivec mask)
{
    o3l_lane_set lanes = 0;
    O3L_UNROLLED_FOR (int lane = 0; lane < O3L_LANES; lane++)
        lanes |= (o3l_lane_set)mask[lane] & 1U << lane;
    return lanes;
}

O3L_ALWAYS_INLINE bool o3l_any_lane(o3l_ivec mask)
{
    return o3l_lanes_of(mask) != 0;
}

O3L_ALWAYS_INLINE o3l_vec o3l_multiply_add(o3l_vec a, o3l_vec b, o3l_vec c)
{
    return a * b + c;
}

O3L_ALWAYS_INLINE o3l_vec o3l_square_root(o3l_vec v)
{
    O3L_UNROLLED_FOR (int lane = 0; lane < O3L_LANES; lane++)
        v[lane] = (o3l_real)sqrt(v[lane]);
    return v;
}
