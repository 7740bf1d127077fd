/* Part of simd.h: what the x86 levels spell alike, given INTRINSIC and DOUBLE_INTRINSIC. */

ALWAYS_INLINE vec minimum(vec a, vec b)
{
    return INTRINSIC(min)(a, b);
}

ALWAYS_INLINE vec maximum(vec a, vec b)
{
    return INTRINSIC(max)(a, b);
}

ALWAYS_INLINE dvec minimum_double(dvec a, dvec b)
{
    return DOUBLE_INTRINSIC(min)(a, b);
}

ALWAYS_INLINE dvec maximum_double(dvec a, dvec b)
{
    return DOUBLE_INTRINSIC(max)(a, b);
}
