/* One element of an array whose dtype is known only at run time. Not for hot loops. */
#ifndef ARRAYS_H
#define ARRAYS_H

#include <open3dlike/op.h>

/* f32 or f64. */
static inline double real_at(const o3l_array *array, int64_t place)
{
    return array->dtype == O3L_F32 ? ((const float *)array->data)[place]
                                   : ((const double *)array->data)[place];
}

static inline void set_real_at(o3l_array *array, int64_t place, double value)
{
    if (array->dtype == O3L_F32)
        ((float *)array->data)[place] = (float)value;
    else
        ((double *)array->data)[place] = value;
}

/* bool or any integer dtype. u64 keeps its bits. */
static inline int64_t integer_at(const o3l_array *array, int64_t place)
{
    switch (array->dtype) {
    case O3L_BOOL:
        return ((const uint8_t *)array->data)[place] != 0;
    case O3L_U8:
        return ((const uint8_t *)array->data)[place];
    case O3L_I8:
        return ((const int8_t *)array->data)[place];
    case O3L_U16:
        return ((const uint16_t *)array->data)[place];
    case O3L_I16:
        return ((const int16_t *)array->data)[place];
    case O3L_U32:
        return ((const uint32_t *)array->data)[place];
    case O3L_I32:
        return ((const int32_t *)array->data)[place];
    default:
        return ((const int64_t *)array->data)[place];
    }
}

#endif
