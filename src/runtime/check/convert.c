/* Copies of arrays that are strided, unaligned or of another dtype. */
#include <string.h>

#include "check/convert.h"

enum { BATCH = 512, GRAIN = 1 << 16 };

struct copy {
    struct place place;
    const char *source;
    char *target;
    o3l_dtype from, to;
    int rank;
    int64_t shape[O3L_MAX_RANK + 1], steps[O3L_MAX_RANK + 1]; /* innermost first; in bytes */
};

/* Drops axes of length 1 and joins those that follow each other in memory. */
static void describe_layout(struct copy *copy, const o3l_array *array)
{
    int64_t item = o3l_item_bytes(array->dtype), dense = item;
    int rank = 0;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t length = array->shape[axis];
        if (length == 1)
            continue;
        int64_t step = array->strides ? array->strides[axis] * item : dense;
        dense *= length;
        if (rank && step == copy->steps[rank - 1] * copy->shape[rank - 1]) {
            copy->shape[rank - 1] *= length;
        } else {
            copy->shape[rank] = length;
            copy->steps[rank++] = step;
        }
    }
    copy->rank = rank;
    copy->shape[rank] = 1;
    copy->steps[rank] = item;
}

/* memcpy of a fixed size is one unaligned load and store. */
static inline void copy_rows(char *to, const char *from, int64_t rows, int64_t row_step,
                             int64_t length, int64_t step, size_t item)
{
    for (int64_t row = 0; row < rows; row++, from += row_step)
        for (int64_t i = 0; i < length; i++, to += item)
            memcpy(to, from + i * step, item);
}

/* Elements [begin, end) in C order, unchanged. */
static void gather(const struct copy *copy, char *to, int64_t begin, int64_t end)
{
    int64_t item = o3l_item_bytes(copy->from), width = copy->shape[0];
    while (begin < end) {
        const char *from = copy->source;
        for (int64_t axis = 0, rest = begin; axis < copy->rank; rest /= copy->shape[axis++])
            from += rest % copy->shape[axis] * copy->steps[axis];
        int64_t length = width - begin % width, rows = 1, row_step = 0;
        if (length > end - begin) {
            length = end - begin;
        } else if (length == width && copy->rank > 1) {
            rows = copy->shape[1] - begin / width % copy->shape[1];
            rows = rows < (end - begin) / width ? rows : (end - begin) / width;
            row_step = copy->steps[1];
        }
        if (rows == 1 && copy->steps[0] == item)
            memcpy(to, from, (size_t)(length * item));
        else if (item == 4)
            copy_rows(to, from, rows, row_step, length, copy->steps[0], 4);
        else if (item == 2)
            copy_rows(to, from, rows, row_step, length, copy->steps[0], 2);
        else if (item == 8)
            copy_rows(to, from, rows, row_step, length, copy->steps[0], 8);
        else
            copy_rows(to, from, rows, row_step, length, copy->steps[0], (size_t)item);
        to += rows * length * item;
        begin += rows * length;
    }
}

/* With no branch, so that it vectorises. A float's exponent has a bias that is 112 greater, and
 * infinity and NaN move from exponent 31 to 255. */
static inline double half_to_double(uint16_t half)
{
    uint32_t size = half & 0x7fff;
    uint32_t bits = (size << 13) + ((size >= 0x7c00 ? 224U : 112U) << 23);
    float normal;
    memcpy(&normal, &bits, sizeof normal);
    float value = size < 0x400 ? (float)(int32_t)size * 0x1p-24F : normal;
    return half >> 15 ? -value : value;
}

/* A batch goes through int64 or double, so that each dtype needs one loop in and one out. */
union batch {
    int8_t i8[BATCH];
    int16_t i16[BATCH];
    int32_t i32[BATCH];
    int64_t i64[BATCH];
    uint8_t u8[BATCH];
    uint16_t u16[BATCH];
    uint32_t u32[BATCH];
    uint64_t u64[BATCH];
    float f32[BATCH];
    double f64[BATCH];
};

#define CASE_EACH(dtype, statement)                                                                \
    case dtype:                                                                                    \
        for (int64_t i = 0; i < count; i++)                                                        \
            (statement);                                                                           \
        break

static void widen(union batch *wide, const union batch *raw, o3l_dtype from, int64_t count)
{
    switch (from) {
        CASE_EACH(O3L_BOOL, wide->i64[i] = raw->u8[i] != 0);
        CASE_EACH(O3L_I8, wide->i64[i] = (int64_t)raw->i8[i]);
        CASE_EACH(O3L_I16, wide->i64[i] = raw->i16[i]);
        CASE_EACH(O3L_I32, wide->i64[i] = raw->i32[i]);
        CASE_EACH(O3L_U8, wide->i64[i] = raw->u8[i]);
        CASE_EACH(O3L_U16, wide->i64[i] = raw->u16[i]);
        CASE_EACH(O3L_U32, wide->i64[i] = raw->u32[i]);
        CASE_EACH(O3L_F16, wide->f64[i] = half_to_double(raw->u16[i]));
        CASE_EACH(O3L_BF16, wide->f64[i] = o3l_bf16_to_float(raw->u16[i]));
        CASE_EACH(O3L_F32, wide->f64[i] = raw->f32[i]);
    default:
        memcpy(wide, raw, (size_t)count * sizeof(int64_t));
    }
}

static void integers_to_doubles(union batch *wide, o3l_dtype from, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        wide->f64[i] = from == O3L_U64 ? (double)wide->u64[i] : (double)wide->i64[i];
}

static void narrow(void *target, const union batch *wide, o3l_dtype to, int64_t count)
{
    switch (dtype_is_float(to) ? to : o3l_item_bytes(to)) {
        CASE_EACH(1, ((uint8_t *)target)[i] = (uint8_t)wide->i64[i]);
        CASE_EACH(2, ((uint16_t *)target)[i] = (uint16_t)wide->i64[i]);
        CASE_EACH(4, ((uint32_t *)target)[i] = (uint32_t)wide->i64[i]);
        CASE_EACH(O3L_F32, ((float *)target)[i] = (float)wide->f64[i]);
    default:
        memcpy(target, wide, (size_t)count * sizeof(int64_t));
    }
}

/* The first value that the integer type `to` cannot hold, or `count`. */
static int64_t first_misfit(const struct copy *copy, const union batch *wide, int64_t count)
{
    int64_t lowest, highest;
    dtype_range(copy->to, &lowest, &highest);
    if (copy->from == O3L_U64)
        lowest = 0;
    if (lowest == INT64_MIN)
        return count;
    int64_t i = 0;
    while (i < count && wide->i64[i] >= lowest && wide->i64[i] <= highest)
        i++;
    return i;
}

/* Pieces fail in any order, so the message names no value: it would change from run to run. */
COLD static int refuse_misfit(o3l_call *call, const struct copy *copy)
{
    return refuse(frame_of(call), copy->place, "has %s values that do not fit %s",
                  dtype_name(copy->from), dtype_name(copy->to));
}

static int copy_piece(o3l_call *call, void *context, int64_t begin, int64_t end)
{
    const struct copy *copy = context;
    int64_t item = o3l_item_bytes(copy->to);
    if (copy->from == copy->to) {
        gather(copy, copy->target + begin * item, begin, end);
        return O3L_OK;
    }
    union batch raw = {.i64 = {0}}, wide;
    for (; begin < end; begin += BATCH) {
        int64_t count = end - begin < BATCH ? end - begin : BATCH;
        gather(copy, (char *)&raw, begin, begin + count);
        widen(&wide, &raw, copy->from, count);
        if (dtype_is_integer(copy->to) && first_misfit(copy, &wide, count) < count)
            return refuse_misfit(call, copy);
        if (dtype_is_float(copy->to) && !dtype_is_float(copy->from))
            integers_to_doubles(&wide, copy->from, count);
        narrow(copy->target + begin * item, &wide, copy->to, count);
    }
    return O3L_OK;
}

static bool can_convert(o3l_dtype from, o3l_dtype to)
{
    if (from == to)
        return true;
    bool from_integers = from == O3L_BOOL || dtype_is_integer(from);
    if (to == O3L_F32 || to == O3L_F64)
        return from_integers || dtype_is_float(from);
    return from_integers && dtype_is_integer(to);
}

int convert_array(struct frame *frame, struct place place, o3l_array *array, o3l_dtype dtype)
{
    static _Alignas(64) char nothing[64];
    int64_t item = o3l_item_bytes(dtype);
    if (!array->size || frame->symbols) {
        array->data = nothing;
        array->strides = NULL;
        array->dtype = dtype;
        return O3L_OK;
    }
    bool usable = is_usable_as(array, dtype);
    struct copy copy = {.place = place, .source = array->data, .from = array->dtype, .to = dtype};
    describe_layout(&copy, array);
    array->strides = NULL;
    if (usable && copy.rank <= 1 && copy.steps[0] == item)
        return O3L_OK;
    if (!can_convert(copy.from, copy.to))
        return refuse(frame, place, "is %s, which cannot become %s like the other arguments",
                      dtype_name(copy.from), dtype_name(copy.to));
    o3l_call *call = &frame->caller.call;
    if (!(array->data = copy.target = o3l_scratch(call, array->size, item)))
        return O3L_NO_MEMORY;
    array->dtype = dtype;
    return o3l_parallel_for(call, array->size, GRAIN, copy_piece, &copy);
}
