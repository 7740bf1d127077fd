/* Compiled for float and double at each CPU level. */
#include <open3dlike/simd/arithmetic.h>

#include "clip.h"

int VARIANT(clip_values)(o3l_call *call, void *output, int64_t begin, int64_t end)
{
    const real *x = clip_args(call).x->array->data;
    real *y = output;
    vec limit = splat((real)clip_args(call).limit->real);
    int64_t i = begin;
    for (; i + LANES <= end; i += LANES)
        store(y + i, maximum(minimum(load(x + i), limit), -limit));
    store_first(y + i, maximum(minimum(load_first(x + i, end - i), limit), -limit), end - i);
    return O3L_OK;
}
