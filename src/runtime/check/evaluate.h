/* The value of a contract's expression in one call. */
#ifndef EVALUATE_H
#define EVALUATE_H

#include "check/frame.h"

static inline bool is_known(const struct frame *frame, int64_t size)
{
    return frame->known_sizes >> size & 1;
}

/* Neither None nor O3L_UNKNOWN. */
static inline bool has_value(const o3l_value *value)
{
    return value->kind > O3L_KIND_NONE;
}

/* What EXPR_ARGUMENT or EXPR_ITEM stands for: None for an item that the list does not have. */
const o3l_value *value_of(const struct frame *frame, const struct expr *expr);
bool evaluate_operation(const struct frame *frame, const struct expr *expr, int64_t *value);
/* Like `evaluate`, for any expression. */
bool evaluate_real(const struct frame *frame, const struct expr *expr, double *value);

/* For an expression that is not real. False if the value depends on something that is not known,
 * such as an argument left at None. Arithmetic saturates. */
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

/* An argument's shapes in this call, or NULL for any. Its condition is a bool argument. */
static inline const struct shape *shapes_of(const struct frame *frame, const struct rule *rule)
{
    int64_t holds = 1;
    if (rule->otherwise)
        evaluate(frame, rule->condition.expr, &holds);
    return holds ? rule->shape : rule->otherwise;
}

#endif
