/* <open3dlike/variants.h> without the prefix. */
#ifndef O3L_SIMD_VARIANTS_H
#define O3L_SIMD_VARIANTS_H

#include "../variants.h"

#define DECLARE_VARIANTS O3L_DECLARE_VARIANTS
#define PICK_VARIANT O3L_PICK_VARIANT

#endif
