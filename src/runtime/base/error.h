/* Messages: building them, and each thread's last one. */
#ifndef ERROR_H
#define ERROR_H

#include <open3dlike/op.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

/* Keeps the making of a message out of the code that a good call runs. */
#define COLD __attribute__((cold, noinline))
#define PRINTF_LIKE(position) O3L_PRINTF(position)

enum { MESSAGE_BYTES = 1024 };

/* Text in a buffer of the caller's. What does not fit is dropped, but counted in `length`. */
struct text {
    char *data;
    size_t capacity, length;
};
#define LOCAL_TEXT(bytes) ((struct text){.data = (char[bytes]){0}, .capacity = (bytes)})

PRINTF_LIKE(2) void text_add(struct text *text, const char *format, ...);
void text_add_list(struct text *text, const char *format, va_list values);
void text_add_shape(struct text *text, int rank, const int64_t *shape);
/* With the fewest digits that read back the same. */
void text_add_real(struct text *text, double value);

/* Sets what o3l_last_error gives, and returns `status`. */
PRINTF_LIKE(2) int error_set(int status, const char *format, ...);

#endif
