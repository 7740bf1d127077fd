#include "base/error.h"

#include <inttypes.h>
#include <open3dlike/runtime.h>
#include <stdlib.h>
#include <string.h>

static _Thread_local char last_error[MESSAGE_BYTES];

void text_add_list(struct text *text, const char *format, va_list values)
{
    size_t room = text->length < text->capacity ? text->capacity - text->length : 0;
    int added = vsnprintf(room ? text->data + text->length : NULL, room, format, values);
    text->length += added > 0 ? (size_t)added : 0;
}

void text_add(struct text *text, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    text_add_list(text, format, values);
    va_end(values);
}

void text_add_shape(struct text *text, int rank, const int64_t *shape)
{
    text_add(text, "[");
    for (int axis = 0; axis < rank; axis++)
        text_add(text, "%s%" PRId64, axis ? ", " : "", shape[axis]);
    text_add(text, "]");
}

void text_add_real(struct text *text, double value)
{
    char digits[32];
    for (int precision = 6; precision <= 17; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    char *comma = strchr(digits, ','); /* Some locales write one. */
    if (comma)
        *comma = '.';
    text_add(text, "%s", value == value ? digits : "nan");
}

int error_set(int status, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    text_add_list(&(struct text){.data = last_error, .capacity = sizeof last_error}, format,
                  values);
    va_end(values);
    return status;
}

const char *o3l_last_error(void)
{
    return last_error;
}
