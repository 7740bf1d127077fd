#ifndef KEY_RANGE_H
#define KEY_RANGE_H

#include "core/simd/variants.h"

/* Sets range[0] to the lowest key that is not negative, and range[1] to the highest key. The f32
 * variants take int32 keys, and the f64 ones int64. */
typedef void key_range_kernel(const void *keys, int64_t begin, int64_t end, int64_t *range);
DECLARE_VARIANTS(key_range_kernel, find_key_range);

#endif
