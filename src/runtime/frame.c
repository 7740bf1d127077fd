#include "frame.h"

#include <inttypes.h>
#include <string.h>

#include "services.h"
#include "validate.h"

void frame_start(struct frame *frame, const o3l_schema *schema, const struct embedder *embedder,
                 void *context)
{
    /* Field by field: clearing the whole frame would cost more than a tiny call does. */
    frame->caller.call = (o3l_call){.host = &host_services,
                                    .args = frame->arg_pointers,
                                    .arg_count = schema->argument_count,
                                    .cpu_level = o3l_cpu_level(),
                                    .worker_count = o3l_get_num_threads()};
    frame->caller.frame = frame;
    frame->caller.scratch = (struct arena){0};
    frame->caller.in_task = false;
    frame->helpers = NULL;
    frame->schema = schema;
    frame->embedder = embedder;
    frame->context = context;
    arena_start_in(&frame->memory, frame->first_memory, sizeof frame->first_memory);
    for (int i = 0; i < schema->argument_count; i++)
        frame->arg_pointers[i] = &frame->args[i];
    frame->last_product = NULL;
    frame->output_bytes = 0;
    frame->known_sizes = 0;
    memset(frame->types, 0, sizeof frame->types);
    frame->next_watch = 0;
    atomic_init(&frame->done, 0);
    atomic_init(&frame->total, 0);
    atomic_init(&frame->status, O3L_OK);
}

int frame_fail(struct frame *frame, int status, const char *format, ...)
{
    int earlier = O3L_OK;
    if (!atomic_compare_exchange_strong(&frame->status, &earlier, status))
        return earlier;
    struct text message = {.data = frame->message, .capacity = sizeof frame->message};
    text_add(&message, "%s: ", frame->schema->name);
    va_list values;
    va_start(values, format);
    text_add_list(&message, format, values);
    va_end(values);
    return status;
}

int frame_make_list(struct frame *frame, o3l_value *value, int64_t length)
{
    if (length < 0 || length > INT32_MAX)
        return frame_fail(frame, O3L_BAD_VALUE, "a list must have under 2^31 items, got %" PRId64,
                          length);
    const o3l_value **pointers =
        (const o3l_value **)frame_take(frame, (size_t)length * sizeof(void *));
    o3l_value *items = frame_take(frame, (size_t)length * sizeof *items);
    if (!pointers || !items)
        return O3L_NO_MEMORY;
    for (int64_t i = 0; i < length; i++) {
        items[i] = (o3l_value){0};
        pointers[i] = &items[i];
    }
    *value = (o3l_value){.kind = O3L_KIND_LIST, .items = pointers, .length = length};
    return O3L_OK;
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
    return admit_array(frame, place, array);
}

static int copy_item(struct frame *frame, struct place place, int kind, bool optional,
                     const o3l_value *given, o3l_value *copy)
{
    const char *name = place.parameter->name;
    *copy = (o3l_value){0};
    if (given->kind == O3L_KIND_NONE && optional)
        return O3L_OK;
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

int frame_run(struct frame *frame)
{
    if (validate_arguments(frame) == O3L_OK) {
        int status = frame->schema->op->run(&frame->caller.call);
        if (status != O3L_OK)
            frame_fail(frame, status >= O3L_FAILED && status <= O3L_NO_MEMORY ? status : O3L_FAILED,
                       "failed with status %d and no message", status);
        if (frame->status == O3L_OK)
            collect_results(frame);
    }
    arena_free(&frame->caller.scratch);
    for (int i = 1; frame->helpers && i < frame->caller.call.worker_count; i++)
        arena_free(&frame->helpers[i - 1].scratch);
    return frame->status;
}

void frame_finish(struct frame *frame)
{
    for (struct product *product = frame->last_product; product; product = product->earlier)
        if (product->owner && product->value.kind == O3L_KIND_HANDLE)
            handle_free(product->owner);
        else if (product->owner)
            frame->embedder->release(product->owner);
    arena_free(&frame->memory);
}
