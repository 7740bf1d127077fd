/* Part of vector.h: what the x86 levels spell alike, given O3L_X86_DOUBLE and O3L_X86_FLOAT. */
#if REAL_BYTES == 4
#define O3L_X86 O3L_X86_FLOAT
#else
#define O3L_X86 O3L_X86_DOUBLE
#endif

O3L_ALWAYS_INLINE o3l_vec o3l_minimum(o3l_vec a, o3l_vec b)
{
    return O3L_X86(min)(a, b);
}

O3L_ALWAYS_INLINE o3l_vec o3l_maximum(o3l_vec a, o3l_vec b)
{
    return O3L_X86(max)(a, b);
}

O3L_ALWAYS_INLINE o3l_dvec o3l_minimum_double(o3l_dvec a, o3l_dvec b)
{
    return O3L_X86_DOUBLE(min)(a, b);
}

O3L_ALWAYS_INLINE o3l_dvec o3l_maximum_double(o3l_dvec a, o3l_dvec b)
{
    return O3L_X86_DOUBLE(max)(a, b);
}

O3L_ALWAYS_INLINE o3l_vec o3l_square_root(o3l_vec v)
{
    return O3L_X86(sqrt)(v);
}

O3L_ALWAYS_INLINE bool o3l_any_lane(o3l_ivec mask)
{
    return o3l_lanes_of(mask) != 0;
}

O3L_ALWAYS_INLINE o3l_vec o3l_multiply_add(o3l_vec a, o3l_vec b, o3l_vec c)
{
#if O3L_HAS_FUSED_MULTIPLY_ADD
    return O3L_X86(fmadd)(a, b, c);
#else
    return a * b + c;
#endif
}
