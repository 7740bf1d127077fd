/* An op's results in XLA's buffers: written there by the op if they can be, and then padded. */
#include <inttypes.h>

#include "request.h"

static int64_t elements_from(const int64_t *shape, int64_t axis, int64_t rank)
{
    int64_t count = 1;
    while (axis < rank)
        count *= shape[axis++];
    return count;
}

static bool fits(const o3l_array *array, const struct ffi_buffer *buffer)
{
    bool has_room = array->rank == buffer->rank;
    for (int axis = 0; has_room && axis < array->rank; axis++)
        has_room = array->shape[axis] <= buffer->shape[axis];
    return has_room;
}

/* For an array that fits: whether all its axes after this one are as long as the buffer's. */
static bool is_dense_after(const o3l_array *array, const struct ffi_buffer *buffer, int axis)
{
    return elements_from(array->shape, axis + 1, array->rank) ==
           elements_from(buffer->shape, axis + 1, buffer->rank);
}

void *offer_buffer(void *request, int32_t result, const o3l_array *array, int is_final)
{
    (void)is_final; /* Rows that the op cuts off later become padding. */
    const struct ffi_buffers *buffers = &((struct request *)request)->frame->results;
    if (result >= buffers->count - 1)
        return NULL;
    const struct ffi_buffer *buffer = buffers->items[result];
    bool is_usable = dtype_from_xla(buffer->dtype) == array->dtype && fits(array, buffer) &&
                     is_dense_after(array, buffer, 0);
    return is_usable ? buffer->data : NULL;
}

/* While JAX's x64 is off, buffers are half as wide. False if an integer does not fit. */
static bool narrow(void *to, const void *from, o3l_dtype dtype, int64_t count)
{
    if (dtype == O3L_F64 || dtype == O3L_C128) {
        for (int64_t i = 0; i < (dtype == O3L_C128 ? 2 * count : count); i++)
            ((float *)to)[i] = (float)((const double *)from)[i];
        return true;
    }
    uint64_t lift = dtype == O3L_I64 ? (uint64_t)1 << 31 : 0, high_bits = 0;
    for (int64_t i = 0; i < count; i++) {
        uint64_t value = ((const uint64_t *)from)[i];
        high_bits |= value + lift;
        ((uint32_t *)to)[i] = (uint32_t)value;
    }
    return high_bits >> 32 == 0;
}

static void pad(char *to, int64_t count, o3l_dtype dtype, enum padding padding)
{
    int64_t item = o3l_item_bytes(dtype);
    if (padding == PAD_WITH_ZERO || (dtype != O3L_I32 && dtype != O3L_I64)) {
        memset(to, 0, (size_t)(count * item));
    } else if (dtype == O3L_I32) {
        int32_t value = padding == PAD_WITH_LAST ? ((const int32_t *)to)[-1] : PADDED_INDEX;
        for (int64_t i = 0; i < count; i++)
            ((int32_t *)to)[i] = value;
    } else {
        int64_t value = padding == PAD_WITH_LAST ? ((const int64_t *)to)[-1] : PADDED_INDEX;
        for (int64_t i = 0; i < count; i++)
            ((int64_t *)to)[i] = value;
    }
}

struct copy {
    const o3l_array *array;
    const struct ffi_buffer *buffer;
    o3l_dtype dtype; /* the buffer's */
    enum padding padding;
};

/* The part of the array that spans this axis and those after it. */
static bool copy_from(const struct copy *copy, int axis, char *to, const char *from)
{
    const o3l_array *array = copy->array;
    int64_t item = o3l_item_bytes(copy->dtype);
    int64_t filled = elements_from(array->shape, axis, array->rank);
    int64_t room = elements_from(copy->buffer->shape, axis, array->rank);
    bool all_fit = true;
    if (filled && !is_dense_after(array, copy->buffer, axis)) {
        int64_t from_step = filled / array->shape[axis] * o3l_item_bytes(array->dtype);
        int64_t to_step = room / copy->buffer->shape[axis];
        for (int64_t i = 0; i < array->shape[axis]; i++)
            all_fit &= copy_from(copy, axis + 1, to + i * to_step * item, from + i * from_step);
        filled = array->shape[axis] * to_step;
    } else if (copy->dtype != array->dtype) {
        all_fit = narrow(to, from, array->dtype, filled);
    } else if (filled && to != from) {
        memcpy(to, from, (size_t)(filled * item));
    }
    if (filled < room)
        pad(to + filled * item, room - filled, copy->dtype,
            !filled && copy->padding == PAD_WITH_LAST ? PAD_WITH_ZERO : copy->padding);
    return all_fit;
}

static bool is_same_or_half(o3l_dtype narrower, o3l_dtype dtype)
{
    return narrower == dtype || (dtype == O3L_I64 && narrower == O3L_I32) ||
           (dtype == O3L_U64 && narrower == O3L_U32) || (dtype == O3L_F64 && narrower == O3L_F32) ||
           (dtype == O3L_C128 && narrower == O3L_C64);
}

static int write_result(struct request *request, int32_t place, const o3l_value *value)
{
    uint8_t flag = value->integer != 0;
    o3l_array number = {.data = (void *)&value->integer, .dtype = O3L_I64};
    if (value->kind == O3L_KIND_BOOL)
        number = (o3l_array){.data = &flag, .dtype = O3L_BOOL};
    else if (value->kind == O3L_KIND_FLOAT)
        number.dtype = O3L_F64;
    else if (value->kind != O3L_KIND_INT && value->kind != O3L_KIND_ARRAY)
        return fail_as_damaged(request);
    const struct ffi_buffer *buffer = request->frame->results.items[place];
    struct copy copy = {value->kind == O3L_KIND_ARRAY ? value->array : &number, buffer,
                        dtype_from_xla(buffer->dtype), (enum padding)read_word(request)};
    const char *name = o3l_result_at(request->op, place)->name;
    if (!is_same_or_half(copy.dtype, copy.array->dtype))
        return fail_as_damaged(request);
    if (!fits(copy.array, buffer))
        return request_fail(request, O3L_BAD_VALUE, "size is too small for %s", name);
    if (!copy_from(&copy, 0, buffer->data, copy.array->data))
        return request_fail(request, O3L_BAD_VALUE,
                            "%s has values that do not fit 32 bits; turn on jax_enable_x64", name);
    return request->status;
}

static int write_lengths(struct request *request, const o3l_results *results)
{
    const struct ffi_buffers *buffers = &request->frame->results;
    const struct ffi_buffer *lengths = buffers->count ? buffers->items[buffers->count - 1] : NULL;
    int64_t count = read_count(request);
    if (!lengths || lengths->dtype != FFI_S32 || lengths->rank != 1 || lengths->shape[0] != count)
        return fail_as_damaged(request);
    for (int64_t i = 0; i < count; i++) {
        int64_t place = read_below(request, o3l_result_count(request->op));
        const o3l_value *result = o3l_result(results, (int32_t)place);
        if (!result || result->kind != O3L_KIND_ARRAY)
            return fail_as_damaged(request);
        int64_t axis = read_below(request, result->array->rank);
        int64_t offset = read_below(request, INT32_MAX);
        int64_t room = read_below(request, (int64_t)INT32_MAX + 1);
        struct ffi_text name = read_text(request);
        if (request->status != O3L_OK)
            return request->status;
        int64_t length = result->array->shape[axis] - offset;
        if (length > room)
            return request_fail(request, O3L_BAD_VALUE,
                                "size is too small: %s needs %.*s = %" PRId64
                                ", and has room for %" PRId64,
                                o3l_result_at(request->op, (int32_t)place)->name, (int)name.length,
                                name.data, length, room);
        ((int32_t *)lengths->data)[i] = (int32_t)length;
    }
    return request->status;
}

int write_results(struct request *request, const o3l_results *results)
{
    if (write_lengths(request, results) != O3L_OK)
        return request->status;
    int64_t count = read_below(request, o3l_result_count(request->op) + 1);
    if (count != request->frame->results.count - 1)
        return fail_as_damaged(request);
    for (int32_t i = 0; request->status == O3L_OK && i < count; i++)
        write_result(request, i, o3l_result(results, i));
    return request->status;
}
