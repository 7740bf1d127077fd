/* Copies of the arguments that a C program passes, and of defaults. */
#include "check/arguments.h"

#include "check/sizes.h"

int admit_array(struct frame *frame, struct place place, o3l_array *array)
{
    if (array->device_type != O3L_DEVICE_CPU)
        return refuse(frame, place, "must be on the CPU, got device type %d", array->device_type);
    if (array->rank < 0 || array->rank > O3L_MAX_RANK)
        return refuse(frame, place, "has invalid shape: %d axes, and the limit is %d", array->rank,
                      O3L_MAX_RANK);
    if ((array->rank && !array->shape) || !count_elements(array))
        return refuse(frame, place, "has invalid shape: an axis is missing, negative or too long");
    return array->size && !array->data ? refuse(frame, place, "has no data") : O3L_OK;
}

/* For a call that is only bound. The shape is copied, since the binding points into it. */
static int admit_type(struct frame *frame, struct place place, o3l_array *array)
{
    int64_t *kept = frame_take(frame, O3L_MAX_RANK * sizeof *kept), at_least[O3L_MAX_RANK];
    if (!kept)
        return O3L_NO_MEMORY;
    for (int axis = 0; array->shape && axis < array->rank && axis < O3L_MAX_RANK; axis++) {
        kept[axis] = array->shape[axis];
        at_least[axis] = kept[axis] < 0 ? 1 : kept[axis];
    }
    array->data = kept; /* It is never read. */
    array->device_type = O3L_DEVICE_CPU;
    array->shape = array->shape ? at_least : NULL;
    int status = admit_array(frame, place, array);
    array->shape = kept;
    return status;
}

static int copy_array(struct frame *frame, struct place place, o3l_value *value)
{
    const o3l_array *given = value->array;
    o3l_array *array = frame_take(frame, sizeof *array);
    if (!array)
        return O3L_NO_MEMORY;
    *array = (o3l_array){.data = given->data,
                         .shape = given->shape,
                         .strides = given->strides,
                         .rank = given->rank,
                         .dtype = given->dtype,
                         .device_type = given->device_type,
                         .device_id = given->device_id};
    value->array = array;
    return (frame->symbols ? admit_type : admit_array)(frame, place, array);
}

static int copy_item(struct frame *frame, struct place place, int kind, bool optional,
                     const o3l_value *given, o3l_value *copy)
{
    const char *name = place.parameter->name;
    *copy = (o3l_value){0};
    if (given->kind == O3L_KIND_NONE && optional)
        return O3L_OK;
    bool is_number = kind == O3L_KIND_INT || kind == O3L_KIND_FLOAT || kind == O3L_KIND_BOOL;
    if (given->kind == O3L_UNKNOWN && is_number && frame->symbols) {
        copy->kind = O3L_UNKNOWN;
        return O3L_OK;
    }
    if (given->kind != kind)
        return frame_fail(frame, O3L_BAD_TYPE, "%s must be %s, got %s", name, kind_name(kind),
                          kind_name(given->kind));
    copy->kind = kind;
    copy->integer = kind == O3L_KIND_BOOL ? given->integer != 0 : given->integer;
    if ((kind == O3L_KIND_ARRAY && !given->array) || (kind == O3L_KIND_HANDLE && !given->handle) ||
        (kind == O3L_KIND_STR && (!given->text || given->length < 0)))
        return frame_fail(frame, O3L_BAD_TYPE, "%s is a null pointer", name);
    if (kind == O3L_KIND_ARRAY)
        return copy_array(frame, place, copy);
    if (kind == O3L_KIND_STR) {
        copy->length = given->length;
        if (!(copy->text = arena_copy_text(&frame->memory, given->text, (size_t)given->length)))
            return frame_fail(frame, O3L_NO_MEMORY, "out of memory");
    }
    return O3L_OK;
}

int frame_set_argument(struct frame *frame, int place, const o3l_value *value)
{
    const struct parameter *argument = &frame->schema->arguments[place];
    o3l_value *copy = &frame->args[place];
    if (!value && !(value = argument->default_value))
        return frame_fail(frame, O3L_BAD_TYPE, "missing required argument '%s'", argument->name);
    if (!argument->is_list || value->kind != O3L_KIND_LIST)
        return copy_item(frame, (struct place){argument, NOWHERE},
                         argument->is_list ? O3L_KIND_LIST : argument->kind, argument->optional,
                         value, copy);
    int status = frame_make_list(frame, copy, value->length);
    for (int64_t i = 0; status == O3L_OK && i < value->length; i++)
        status = copy_item(frame, (struct place){argument, i}, argument->kind,
                           argument->optional_items, value->items[i], frame_item(copy, i));
    return status;
}

int frame_set_arguments(struct frame *frame, const o3l_value *const *args, int32_t count)
{
    int declared = frame->schema->argument_count, status = O3L_OK;
    if (count > declared)
        return frame_fail(frame, O3L_BAD_TYPE, "takes %d arguments, got %d", declared, count);
    for (int i = 0; status == O3L_OK && i < declared; i++)
        status = frame_set_argument(frame, i, i < count ? args[i] : NULL);
    return status;
}
