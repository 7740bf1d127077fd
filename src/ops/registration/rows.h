/* Rows of two or three coordinates in either dtype, read as points in space. */
#ifndef REGISTRATION_ROWS_H
#define REGISTRATION_ROWS_H

#include <open3dlike/op.h>
#include <stdbool.h>

#include "core/solvers/geometry.h"

enum { NO_ROW = -1 };

struct rows {
    const void *values;
    int64_t count, width;
    o3l_dtype dtype;
};

/* NULL gives rows without values. */
static inline struct rows rows_of(const o3l_array *array)
{
    if (!array)
        return (struct rows){0};
    return (struct rows){array->data, array->shape[0], array->shape[1], array->dtype};
}

static inline struct xyz row_at(const struct rows *rows, int64_t row)
{
    if (rows->dtype == O3L_F32) {
        const float *at = (const float *)rows->values + row * rows->width;
        return (struct xyz){at[0], at[1], rows->width > 2 ? at[2] : 0};
    }
    const double *at = (const double *)rows->values + row * rows->width;
    return (struct xyz){at[0], at[1], rows->width > 2 ? at[2] : 0};
}

static inline bool is_finite_point(struct xyz point)
{
    return point.x * 0 + point.y * 0 + point.z * 0 == 0;
}

/* Finite rows from all over a cloud. Which they are depends on their number alone. */
struct sample {
    struct xyz *points;
    int64_t count;
    struct xyz middle; /* The median on each axis of some of them, which strays do not move. */
};

/* Up to `most`, in scratch memory. */
int sample_rows(o3l_call *call, const struct rows *rows, int64_t most, struct sample *sample);

/* The value that this share of them lies below, or 0 if there are none. It reorders them. */
double quantile_of(double *values, int64_t count, double share);

#endif
