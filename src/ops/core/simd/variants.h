/* <open3dlike/variants.h> by short names, and picks for kernels that have one element width. */
#ifndef VARIANTS_H
#define VARIANTS_H

#include <open3dlike/variants.h>

#define DECLARE_VARIANTS O3L_DECLARE_VARIANTS
#define PICK_VARIANT O3L_PICK_VARIANT
#define VARIANTS_OF O3L_VARIANTS_OF
#define PICK_F32_VARIANT(name, call)                                                               \
    ((__typeof__ (&name##_f32_baseline)[]){VARIANTS_OF(name, f32)}[o3l_variant_level(call)])
#define PICK_F64_VARIANT(name, call)                                                               \
    ((__typeof__ (&name##_f64_baseline)[]){VARIANTS_OF(name, f64)}[o3l_variant_level(call)])

#endif
