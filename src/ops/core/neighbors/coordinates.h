/* Rows of coordinates in the form that the searches take. */
#ifndef COORDINATES_H
#define COORDINATES_H

#include <open3dlike/op.h>
#include <stdbool.h>

/* Points with fewer axes get more, of zeros, and so the three-dimensional kernels. */
enum { LEAST_DIMS = 3 };

/* `array` points into the struct, so it must stay where it is. */
struct coordinates {
    o3l_array array;
    int64_t shape[2];
};

/* Views `given` as rows of `dims` values, or copies it to scratch memory if that is needed to give
 * it LEAST_DIMS axes, the float `dtype`, or unit length. A row of zeros has no direction, and with
 * `unit_length` becomes NaN. */
int read_coordinates(o3l_call *call, struct coordinates *rows, const o3l_array *given, int64_t dims,
                     o3l_dtype dtype, bool unit_length);

#endif
