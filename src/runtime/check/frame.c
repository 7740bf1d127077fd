#include "check/frame.h"

#include <inttypes.h>

int frame_fail(struct frame *frame, int status, const char *format, ...)
{
    int earlier = O3L_OK;
    if (!atomic_compare_exchange_strong(&frame->status, &earlier, status))
        return earlier;
    struct text message = {.data = frame->message, .capacity = sizeof frame->message};
    text_add(&message, "%s: ", frame->name);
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

void text_add_place(struct text *text, struct place place)
{
    text_add(text, "%s", place.parameter->name);
    if (place.parameter->is_list && place.item != NOWHERE)
        text_add(text, "[%" PRId64 "]", place.item);
}

int refuse(struct frame *frame, struct place place, const char *format, ...)
{
    struct text text = LOCAL_TEXT(MESSAGE_BYTES);
    text_add_place(&text, place);
    text_add(&text, " ");
    va_list values;
    va_start(values, format);
    text_add_list(&text, format, values);
    va_end(values);
    return frame_fail(frame, O3L_BAD_VALUE, "%s", text.data);
}
