/* A file named *.simd.c is compiled once for each element width and CPU level, and what it exports
 * is named through O3L_VARIANT. This header lets plain code declare all variants and pick one. */
#ifndef O3L_VARIANTS_H
#define O3L_VARIANTS_H

#include "op.h"

/* The names of a function's variants for one type, f32 or f64, by level. */
#ifdef __x86_64__
#define O3L_VARIANTS_OF(name, type)                                                                \
    name##_##type##_baseline, name##_##type##_avx2, name##_##type##_avx512
enum { O3L_VARIANT_LEVELS = 3 };
#else
#define O3L_VARIANTS_OF(name, type) name##_##type##_baseline
enum { O3L_VARIANT_LEVELS = 1 };
#endif

static inline int o3l_variant_level(const o3l_call *call)
{
    return call->cpu_level < O3L_VARIANT_LEVELS ? call->cpu_level : O3L_VARIANT_LEVELS - 1;
}

#define O3L_DECLARE_VARIANTS(function_type, name)                                                  \
    function_type O3L_VARIANTS_OF(name, f32), O3L_VARIANTS_OF(name, f64)

/* The function to call. The f32 variants also serve i32, and the f64 ones i64. */
#define O3L_PICK_VARIANT(name, call, dtype)                                                        \
    ((__typeof__ (&name##_f32_baseline)[][O3L_VARIANT_LEVELS]){                                    \
        {O3L_VARIANTS_OF(name, f32)},                                                              \
        {O3L_VARIANTS_OF(name, f64)}}[o3l_item_bytes(dtype) == 8][o3l_variant_level(call)])

#endif
