#include "clip.h"

static int clip(o3l_call *call)
{
    const o3l_array *x = clip_args(call).x->array;
    o3l_array *y = o3l_output(call, O3L_RESULT(clip, y), x->dtype, x->rank, x->shape);
    if (!y)
        return O3L_FAILED;
    o3l_task kernel = O3L_PICK_VARIANT(clip_values, call, x->dtype);
    return o3l_parallel_for(call, x->size, 65536, kernel, y->data);
}

static const o3l_op clip_op = {
    .signature = "cloudops::clip(Tensor x, float limit=1.0) -> Tensor y",
    .contract = "T: f32 | f64; x: T[...] finite; limit: T >= 0; -> y: T[...]",
    .doc = "Pull coordinates into a cube around the origin.\n"
           "@param limit Half the side of the cube.\n"
           "@example\n"
           ">>> clip([-3, 0.5, 2])\n"
           "array([-1. ,  0.5,  1. ])",
    .run = clip,
    .names = clip_names,
};

O3L_LIBRARY(&clip_op)
