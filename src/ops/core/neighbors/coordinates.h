/* Rows of coordinates in the form that the searches take. */
#ifndef COORDINATES_H
#define COORDINATES_H

#include <open3dlike/op.h>
#include <stdbool.h>

/* Points with fewer axes get more, of zeros, and so the three-dimensional kernels. */
enum { LEAST_DIMS = 3 };

struct conversion {
    int64_t dims;     /* of the given rows */
    o3l_dtype dtype;  /* of the result: f32 or f64 */
    bool unit_length; /* A row of zeros has no direction, and becomes NaN. */
};

/* Gives the values of `given` as they are, or a copy in scratch memory if that is needed for the
 * conversion or to have LEAST_DIMS axes. */
int read_coordinates(o3l_call *call, const void **values, const o3l_array *given,
                     struct conversion conversion);

#endif
