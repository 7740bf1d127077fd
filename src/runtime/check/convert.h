#ifndef RUNTIME_CONVERT_H
#define RUNTIME_CONVERT_H

#include "check/frame.h"

/* But for its strides. */
static inline bool is_usable_as(const o3l_array *array, o3l_dtype dtype)
{
    uintptr_t alignment = (uintptr_t)(o3l_item_bytes(dtype) - 1) & 7;
    return array->dtype == dtype && array->data && !((uintptr_t)array->data & alignment);
}

/* What this array would become by itself, or 0. */
static inline o3l_dtype promoted(const struct rule *rule, const o3l_array *array)
{
    if (dtype_bit(array->dtype) & rule->dtypes)
        return array->dtype;
    o3l_dtype dtype = dtype_promote(array->dtype, rule->dtypes, rule->role);
    /* An empty Python list arrives as float64. */
    if (!dtype && !array->size && array->dtype == O3L_F64)
        return dtype_widest(rule->dtypes);
    return dtype;
}

/* Makes the array contiguous, aligned and of `dtype`, copying only if it is not. */
int convert_array(struct frame *frame, struct place place, o3l_array *array, o3l_dtype dtype);

#endif
