/* A file named *.simd.c is compiled once for each element width and CPU level, and what it exports
 * is named through VARIANT. This header lets plain code declare all variants and pick one. */
#ifndef VARIANTS_H
#define VARIANTS_H

#include <open3dlike/op.h>

#ifdef __x86_64__
#define VARIANTS_OF(name, type)                                                                    \
    name##_##type##_baseline, name##_##type##_avx2, name##_##type##_avx512
enum { LEVEL_COUNT = 3 };
#else
#define VARIANTS_OF(name, type) name##_##type##_baseline
enum { LEVEL_COUNT = 1 };
#endif

#define DECLARE_VARIANTS(function_type, name)                                                      \
    function_type VARIANTS_OF(name, f32), VARIANTS_OF(name, f64)

/* The f32 variants also serve i32, and the f64 ones i64. */
#define PICK_VARIANT(name, call, dtype)                                                            \
    ((__typeof__ (&name##_f32_baseline)[]){VARIANTS_OF(name, f32),                                 \
                                           VARIANTS_OF(name, f64)}[variant_number(call, dtype)])

static inline int variant_number(const o3l_call *call, o3l_dtype dtype)
{
    int level = call->cpu_level < LEVEL_COUNT ? call->cpu_level : LEVEL_COUNT - 1;
    return (o3l_item_bytes(dtype) == 8 ? LEVEL_COUNT : 0) + level;
}

#endif
