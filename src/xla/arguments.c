/* An op's arguments, from XLA's operands and the plan, with their padding taken off. */
#include "request.h"

static const struct ffi_buffer *read_operand(struct request *request)
{
    const struct ffi_buffers *operands = &request->frame->operands;
    int64_t place = read_below(request, operands->count);
    return request->status == O3L_OK ? operands->items[place] : NULL;
}

/* It has room for strides after its shape, which a cut may need. */
static const o3l_array *make_array(struct request *request, const void *data, o3l_dtype dtype,
                                   int64_t rank, const int64_t *shape)
{
    if (rank > O3L_MAX_RANK)
        fail_as_damaged(request);
    o3l_array *array = request_take(request, 1, sizeof *array);
    int64_t *axes = request_take(request, 2 * rank, sizeof *axes);
    if (!array || !axes)
        return NULL;
    *array = (o3l_array){.data = (void *)data,
                         .shape = axes,
                         .rank = (int32_t)rank,
                         .dtype = dtype,
                         .device_type = O3L_DEVICE_CPU};
    for (int64_t axis = 0; axis < rank; axis++)
        axes[axis] = shape[axis];
    return array;
}

static const o3l_array *read_constant(struct request *request)
{
    o3l_dtype dtype = dtype_from_xla(read_word(request));
    int64_t rank = read_count(request), bytes = o3l_item_bytes(dtype);
    const int64_t *shape = request->word;
    for (int64_t axis = 0; axis < rank; axis++)
        if (__builtin_mul_overflow(bytes, read_word(request), &bytes))
            fail_as_damaged(request);
    struct ffi_text data = read_text(request);
    if ((int64_t)data.length != bytes)
        fail_as_damaged(request);
    return make_array(request, data.data, dtype, rank, shape);
}

/* The plan gives numbers and splits only in these dtypes. */
static int64_t integer_at(const void *data, o3l_dtype dtype, int64_t place)
{
    return dtype == O3L_I32 ? ((const int32_t *)data)[place] : ((const int64_t *)data)[place];
}

static bool is_wide_integer(o3l_dtype dtype)
{
    return dtype == O3L_I32 || dtype == O3L_I64;
}

static o3l_value read_number(struct request *request, int64_t tag)
{
    const struct ffi_buffer *operand = read_operand(request);
    o3l_dtype dtype = operand && !operand->rank ? dtype_from_xla(operand->dtype) : 0;
    if (tag == TAG_FLOAT && dtype == O3L_F32)
        return (o3l_value){.kind = O3L_KIND_FLOAT, .real = *(const float *)operand->data};
    if (tag == TAG_FLOAT && dtype == O3L_F64)
        return (o3l_value){.kind = O3L_KIND_FLOAT, .real = *(const double *)operand->data};
    if (!is_wide_integer(dtype)) {
        fail_as_damaged(request);
        return (o3l_value){0};
    }
    int64_t number = integer_at(operand->data, dtype, 0);
    if (tag == TAG_FLOAT)
        return (o3l_value){.kind = O3L_KIND_FLOAT, .real = (double)number};
    return (o3l_value){.kind = tag == TAG_BOOL ? O3L_KIND_BOOL : O3L_KIND_INT, .integer = number};
}

static o3l_value read_item(struct request *request, int64_t tag)
{
    switch (tag) {
    case TAG_NONE:
        return (o3l_value){0};
    case TAG_INT:
        return (o3l_value){.kind = O3L_KIND_INT, .integer = read_word(request)};
    case TAG_FLOAT: /* The union gives its bits back as a double. */
        return (o3l_value){.kind = O3L_KIND_FLOAT, .integer = read_word(request)};
    case TAG_BOOL:
        return (o3l_value){.kind = O3L_KIND_BOOL, .integer = read_word(request)};
    case TAG_STR: {
        struct ffi_text text = read_text(request);
        return (o3l_value){.kind = O3L_KIND_STR, .text = text.data, .length = (int64_t)text.length};
    }
    case TAG_DTYPE:
        return (o3l_value){.kind = O3L_KIND_DTYPE, .dtype = dtype_from_xla(read_word(request))};
    case TAG_ARRAY: {
        const struct ffi_buffer *operand = read_operand(request);
        if (!operand)
            return (o3l_value){0};
        return (o3l_value){.kind = O3L_KIND_ARRAY,
                           .array =
                               make_array(request, operand->data, dtype_from_xla(operand->dtype),
                                          operand->rank, operand->shape)};
    }
    case TAG_CONSTANT:
        return (o3l_value){.kind = O3L_KIND_ARRAY, .array = read_constant(request)};
    case TAG_NUMBER:
        return read_number(request, read_word(request));
    default:
        fail_as_damaged(request);
        return (o3l_value){0};
    }
}

/* Values that point to each other, as runtime.h takes them. */
static o3l_value **take_values(struct request *request, int64_t count)
{
    o3l_value *values = request_take(request, count, sizeof *values);
    o3l_value **pointers = (o3l_value **)request_take(request, count, sizeof(o3l_value *));
    for (int64_t i = 0; pointers && i < count; i++)
        pointers[i] = &values[i];
    return pointers;
}

static o3l_value read_value(struct request *request)
{
    int64_t tag = read_word(request);
    if (tag != TAG_LIST)
        return read_item(request, tag);
    int64_t count = read_count(request);
    o3l_value **items = take_values(request, count);
    for (int64_t i = 0; items && i < count; i++)
        *items[i] = read_item(request, read_word(request));
    return (o3l_value){
        .kind = O3L_KIND_LIST, .items = (const o3l_value *const *)items, .length = count};
}

/* How much of a size is filled, or -1 if the source cannot tell. The op will then refuse it. */
static int64_t read_filled(struct request *request, o3l_value **arguments, int64_t count)
{
    int64_t source = read_word(request);
    if (source == SOURCE_COUNT)
        return read_number(request, TAG_INT).integer;
    int64_t place = read_below(request, count);
    if (request->status != O3L_OK || arguments[place]->kind != O3L_KIND_ARRAY)
        return -1;
    const o3l_array *array = arguments[place]->array;
    if (array->rank != 1 || !is_wide_integer(array->dtype))
        return -1;
    int64_t length = array->shape[0];
    if (source == SOURCE_SPLITS)
        return length ? integer_at(array->data, array->dtype, length - 1) : -1;
    while (length && integer_at(array->data, array->dtype, length - 1) == PADDED_INDEX)
        length--;
    return length;
}

static void shorten(o3l_value *value, int64_t axis, int64_t length)
{
    if (value->kind == O3L_KIND_INT && length < value->integer)
        value->integer = length;
    if (value->kind != O3L_KIND_ARRAY || axis < 0 || axis >= value->array->rank ||
        length >= value->array->shape[axis])
        return;
    o3l_array *array = (o3l_array *)value->array;
    int64_t *shape = (int64_t *)array->shape, *strides = shape + array->rank;
    if (axis > 0 && !array->strides) {
        for (int64_t i = array->rank - 1, dense = 1; i >= 0; dense *= shape[i--])
            strides[i] = dense;
        array->strides = strides;
    }
    shape[axis] = length;
}

const o3l_value *const *read_arguments(struct request *request, int32_t *count)
{
    *count = (int32_t)read_below(request, o3l_argument_count(request->op) + 1);
    o3l_value **arguments = take_values(request, *count);
    for (int32_t i = 0; arguments && i < *count; i++)
        *arguments[i] = read_value(request);
    for (int64_t cuts = read_count(request); arguments && cuts > 0; cuts--) {
        int64_t filled = read_filled(request, arguments, *count);
        for (int64_t targets = read_count(request); targets > 0; targets--) {
            int64_t argument = read_below(request, *count);
            int64_t axis = read_word(request);
            int64_t offset = read_below(request, INT32_MAX);
            if (request->status == O3L_OK && filled >= 0 && filled <= INT64_MAX - offset)
                shorten(arguments[argument], axis, filled + offset);
        }
    }
    return request->status == O3L_OK ? (const o3l_value *const *)arguments : NULL;
}
