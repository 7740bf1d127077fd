/* Holding a call to its contract. */
#ifndef VALIDATE_H
#define VALIDATE_H

#include "frame.h"

/* An argument, or an item of one. It becomes text only on failure. */
struct place {
    const struct parameter *parameter;
    int64_t item;
};

/* validate.c. Leaves the arguments as the op is to see them. */
int validate_arguments(struct frame *frame);
void text_add_place(struct text *text, struct place place);
/* Fails the call with a message that goes on from the place's name. */
PRINTF_LIKE(3) int refuse(struct frame *frame, struct place place, const char *format, ...);

/* sizes.c */
/* Sets array->size. False if an axis is negative or the bytes would overflow. */
bool count_elements(o3l_array *array);
/* False if the value depends on something that is not known, such as an argument left at None.
 * Arithmetic saturates. */
bool evaluate(const struct frame *frame, const struct expr *expr, int64_t *value);
/* Binds sizes from the first of the alternatives that fits. NULL fits all. */
bool match_shape(struct frame *frame, const struct parameter *source, const struct shape *shape,
                 int rank, const int64_t *axes);
/* ", where N = 5 (from points)" for the known names in the expression or the shapes. */
void explain_expression(struct text *text, const struct frame *frame, const struct expr *expr);
void explain_shape(struct text *text, const struct frame *frame, const struct shape *shape);

/* convert.c. Makes the array contiguous, aligned and of `dtype`, copying only if it is not. */
int convert_array(struct frame *frame, struct place place, o3l_array *array, o3l_dtype dtype);

/* contents.c. Limits and row splits, of an int, a float or a converted array. */
int check_contents(struct frame *frame, struct place place, const o3l_value *value);

#endif
