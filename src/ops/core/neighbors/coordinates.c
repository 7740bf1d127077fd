#include "coordinates.h"

#include <math.h>

#include "core/arrays.h"
#include "core/integers.h"

enum { VALUES_PER_TASK = 1 << 16 };

struct copy {
    const o3l_array *from, *to;
    int64_t dims;
    bool unit_length;
};

static inline void pad_with_zeros(const struct copy *copy, int64_t begin, int64_t end, size_t item)
{
    int64_t dims = copy->dims;
    const char *from = (const char *)copy->from->data + begin * dims * item;
    char *to = (char *)copy->to->data + begin * LEAST_DIMS * item;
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

static void convert_rows(const struct copy *copy, int64_t begin, int64_t end)
{
    const o3l_array from = *copy->from, to = *copy->to;
    int64_t dims = copy->dims, width = larger(dims, LEAST_DIMS);
    for (int64_t row = begin; row < end; row++) {
        double length = copy->unit_length ? length_of(&from, row * dims, dims) : 1;
        for (int64_t axis = 0; axis < width; axis++) {
            double value = axis < dims ? real_at(&from, row * dims + axis) : 0;
            if (copy->unit_length)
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
    const struct copy *copy = context;
    if (copy->unit_length || copy->from->dtype != copy->to->dtype)
        convert_rows(copy, begin, end);
    else if (copy->to->dtype == O3L_F32)
        pad_with_zeros(copy, begin, end, sizeof(float));
    else
        pad_with_zeros(copy, begin, end, sizeof(double));
    return O3L_OK;
}

int read_coordinates(o3l_call *call, const void **values, const o3l_array *given,
                     struct conversion conversion)
{
    int64_t dims = conversion.dims, count = given->size / dims, width = larger(dims, LEAST_DIMS);
    *values = given->data;
    if (width == dims && conversion.dtype == given->dtype && !conversion.unit_length)
        return O3L_OK;
    o3l_array to = {.data = o3l_scratch(call, count * width, o3l_item_bytes(conversion.dtype)),
                    .dtype = conversion.dtype};
    if (!(*values = to.data))
        return O3L_FAILED;
    return o3l_parallel_for(call, count, VALUES_PER_TASK / width + 1, convert_piece,
                            &(struct copy){given, &to, dims, conversion.unit_length});
}
