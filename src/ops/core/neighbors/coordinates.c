#include "coordinates.h"

#include <math.h>

#include "core/arrays.h"
#include "core/integers.h"

enum { VALUES_PER_TASK = 1 << 16 };

struct conversion {
    const o3l_array *from, *to;
    int64_t dims;
    bool unit_length;
};

static inline void pad_with_zeros(const struct conversion *conversion, int64_t begin, int64_t end,
                                  size_t item)
{
    int64_t dims = conversion->dims;
    const char *from = (const char *)conversion->from->data + begin * dims * item;
    char *to = (char *)conversion->to->data + begin * LEAST_DIMS * item;
    memset(to, 0, (size_t)(end - begin) * LEAST_DIMS * item);
    for (int64_t i = 0; i < end - begin; i++) {
        memcpy(to + i * LEAST_DIMS * item, from + i * dims * item, item);
        if (dims == 2)
            memcpy(to + (i * LEAST_DIMS + 1) * item, from + (i * dims + 1) * item, item);
    }
}

/* Scaled by the largest value, so that no square overflows or vanishes. */
static double length_of(const o3l_array *array, int64_t first, int64_t dims)
{
    double largest = 0, sum = 0;
    for (int64_t i = first; i < first + dims; i++)
        largest = fabs(real_at(array, i)) > largest ? fabs(real_at(array, i)) : largest;
    for (int64_t i = first; i < first + dims; i++) {
        double share = real_at(array, i) / largest;
        sum += share * share;
    }
    return largest * sqrt(sum);
}

static void convert_rows(const struct conversion *conversion, int64_t begin, int64_t end)
{
    const o3l_array from = *conversion->from, to = *conversion->to;
    int64_t dims = conversion->dims, width = to.shape[1];
    for (int64_t row = begin; row < end; row++) {
        double length = conversion->unit_length ? length_of(&from, row * dims, dims) : 1;
        for (int64_t axis = 0; axis < width; axis++) {
            double value = axis < dims ? real_at(&from, row * dims + axis) : 0;
            if (conversion->unit_length)
                value /= length;
            if (to.dtype == O3L_F32)
                ((float *)to.data)[row * width + axis] = (float)value;
            else
                ((double *)to.data)[row * width + axis] = value;
        }
    }
}

static int convert_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    (void)call;
    const struct conversion *conversion = context;
    if (conversion->unit_length || conversion->from->dtype != conversion->to->dtype)
        convert_rows(conversion, begin, end);
    else if (conversion->to->dtype == O3L_F32)
        pad_with_zeros(conversion, begin, end, sizeof(float));
    else
        pad_with_zeros(conversion, begin, end, sizeof(double));
    return O3L_OK;
}

int read_coordinates(o3l_call *call, struct coordinates *rows, const o3l_array *given, int64_t dims,
                     o3l_dtype dtype, bool unit_length)
{
    int64_t count = given->size / dims, width = larger(dims, LEAST_DIMS);
    *rows = (struct coordinates){*given, {count, width}};
    rows->array.rank = 2;
    rows->array.shape = rows->shape;
    rows->array.size = count * width;
    rows->array.dtype = dtype;
    if (width == dims && dtype == given->dtype && !unit_length)
        return O3L_OK;
    if (!(rows->array.data = o3l_scratch(call, rows->array.size, o3l_item_bytes(dtype))))
        return O3L_FAILED;
    return o3l_parallel_for(call, count, VALUES_PER_TASK / width + 1, convert_piece,
                            &(struct conversion){given, &rows->array, dims, unit_length});
}
