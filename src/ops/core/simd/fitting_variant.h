/* A row that just fills a narrower vector is faster in that than in a part of a wider one. */
#ifndef FITTING_VARIANT_H
#define FITTING_VARIANT_H

#include "variants.h"

/* PICK_VARIANT, but one whose vectors have exactly `row_bytes`, if this CPU can run such a one. */
#define PICK_FITTING_VARIANT(name, call, dtype, row_bytes)                                         \
    PICK_VARIANT(name, &(o3l_call){.cpu_level = fitting_level(call, row_bytes)}, dtype)

static inline int32_t fitting_level(const o3l_call *call, int64_t row_bytes)
{
    int32_t level = row_bytes == 16 ? O3L_CPU_BASELINE : O3L_CPU_AVX2;
    return (row_bytes == 16 || row_bytes == 32) && level < call->cpu_level ? level
                                                                           : call->cpu_level;
}

#endif
