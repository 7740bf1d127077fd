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
/* Checks an array from outside for what NumPy's always have, and sets its size. */
int admit_array(struct frame *frame, struct place place, o3l_array *array);
void text_add_place(struct text *text, struct place place);
/* Fails the call with a message that goes on from the place's name. */
COLD PRINTF_LIKE(3) int refuse(struct frame *frame, struct place place, const char *format, ...);

/* sizes.c */
/* Sets array->size. False if an axis is negative or the bytes would overflow. */
bool count_elements(o3l_array *array);
bool evaluate_operation(const struct frame *frame, const struct expr *expr, int64_t *value);
/* Binds sizes from the first of the alternatives that fits. NULL fits all. */
bool match_shape(struct frame *frame, const struct parameter *source, const struct shape *shape,
                 int rank, const int64_t *axes);
/* ", where N = 5 (from points)" for the known names in the expression or the shapes. */
void explain_expression(struct text *text, const struct frame *frame, const struct expr *expr);
void explain_shape(struct text *text, const struct frame *frame, const struct shape *shape);

static inline bool is_known(const struct frame *frame, int64_t size)
{
    return frame->known_sizes >> size & 1;
}

/* False if the value depends on something that is not known, such as an argument left at None.
 * Arithmetic saturates. */
static inline bool evaluate(const struct frame *frame, const struct expr *expr, int64_t *value)
{
    if (expr->operation == EXPR_NUMBER) {
        *value = expr->number;
        return true;
    }
    if (expr->operation != EXPR_SIZE)
        return evaluate_operation(frame, expr, value);
    if (!is_known(frame, expr->number))
        return false;
    *value = frame->sizes[expr->number].value;
    return true;
}

/* But for its strides. */
static inline bool is_usable_as(const o3l_array *array, o3l_dtype dtype)
{
    uintptr_t alignment = (uintptr_t)(o3l_item_bytes(dtype) - 1) & 7;
    return array->dtype == dtype && array->data && !((uintptr_t)array->data & alignment);
}

/* convert.c. Makes the array contiguous, aligned and of `dtype`, copying only if it is not. */
int convert_array(struct frame *frame, struct place place, o3l_array *array, o3l_dtype dtype);

/* contents.c. Limits, sums and row splits, of an int, a float or a converted array. */
int check_splits(struct frame *frame, struct place place, const o3l_array *array);
int check_limits(struct frame *frame, struct place place, const o3l_value *value);

#endif
