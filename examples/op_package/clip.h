#ifndef CLIP_H
#define CLIP_H

#include <open3dlike/variants.h>

O3L_NAMES(clip, (x, limit), (y));

typedef int clip_kernel(o3l_call *call, void *output, int64_t begin, int64_t end);
O3L_DECLARE_VARIANTS(clip_kernel, clip_values);

#endif
