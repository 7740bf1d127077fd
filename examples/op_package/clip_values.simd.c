/* Compiled for float and double at each CPU level. */
#include <open3dlike/vector.h>

#include "clip.h"

int O3L_VARIANT(clip_values)(o3l_call *call, void *output, int64_t begin, int64_t end)
{
    const o3l_real *x = clip_args(call).x->array->data;
    o3l_real *y = output;
    o3l_vec limit = o3l_splat((o3l_real)clip_args(call).limit->real);
    int64_t i = begin;
    for (; i + O3L_LANES <= end; i += O3L_LANES)
        o3l_store(y + i, o3l_clamp(o3l_load(x + i), -limit, limit));
    o3l_store_first(y + i, o3l_clamp(o3l_load_first(x + i, end - i), -limit, limit), end - i);
    return O3L_OK;
}
