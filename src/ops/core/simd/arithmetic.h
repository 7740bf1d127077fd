/* Vector operations beyond simd.h, for the ops that compute on features and cells. */
#ifndef ARITHMETIC_H
#define ARITHMETIC_H

#include "simd.h"

/* clang-format off */
O3L_ALWAYS_INLINE vec multiply_add(vec a, vec b, vec c) { return o3l_multiply_add(a, b, c); }
O3L_ALWAYS_INLINE vec square_root(vec v) { return o3l_square_root(v); }
O3L_ALWAYS_INLINE vec round_down(vec v) { return o3l_round_down(v); }
O3L_ALWAYS_INLINE void store_first(real *to, vec v, int64_t count)
    { o3l_store_first(to, v, count); }
/* clang-format on */

#endif
