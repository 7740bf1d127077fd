#include "check/evaluate.h"

#include <math.h>

const o3l_value *value_of(const struct frame *frame, const struct expr *expr)
{
    static const o3l_value none;
    const o3l_value *value = &frame->args[expr->number];
    if (value->kind != O3L_KIND_LIST)
        return value;
    int64_t item = expr->operation == EXPR_ITEM ? expr->index : frame->item;
    return item < value->length ? value->items[item] : &none;
}

/* Both round down, as in Python. With a / 0 = 0 and a % 0 = a, a is still a / b * b + a % b. */
static int64_t divide(int64_t a, int64_t b)
{
    if (b == -1)
        return a == INT64_MIN ? INT64_MAX : -a;
    return b ? a / b - (a % b != 0 && (a ^ b) < 0) : 0;
}

static int64_t modulo(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return b ? 0 : a;
    return a % b != 0 && (a ^ b) < 0 ? a % b + b : a % b;
}

static int64_t combine(enum operation operation, int64_t a, int64_t b)
{
    int64_t exact;
    switch (operation) {
    case EXPR_ADD:
        return !__builtin_add_overflow(a, b, &exact) ? exact : b < 0 ? INT64_MIN : INT64_MAX;
    case EXPR_SUBTRACT:
        return !__builtin_sub_overflow(a, b, &exact) ? exact : b < 0 ? INT64_MAX : INT64_MIN;
    case EXPR_MULTIPLY:
        return !__builtin_mul_overflow(a, b, &exact) ? exact : (a ^ b) < 0 ? INT64_MIN : INT64_MAX;
    case EXPR_DIVIDE:
        return divide(a, b);
    case EXPR_MODULO:
        return modulo(a, b);
    case EXPR_MIN:
        return a < b ? a : b;
    case EXPR_MAX:
        return a > b ? a : b;
    case EXPR_EQUAL:
        return a == b;
    case EXPR_UNEQUAL:
        return a != b;
    case EXPR_LESS:
        return a < b;
    case EXPR_AT_MOST:
        return a <= b;
    case EXPR_GREATER:
        return a > b;
    default:
        return a >= b;
    }
}

/* One side can decide `and` or `or` while the other is unknown. */
__attribute__((noinline)) static bool evaluate_logic(const struct frame *frame,
                                                     const struct expr *expr, int64_t *value)
{
    bool decisive = expr->operation == EXPR_OR;
    int64_t a, b;
    bool has_a = evaluate(frame, expr->left, &a), has_b = evaluate(frame, expr->right, &b);
    bool decided = (has_a && (a != 0) == decisive) || (has_b && (b != 0) == decisive);
    *value = decided == decisive;
    return decided || (has_a && has_b);
}

/* NaN is unequal to everything, and neither less nor greater. */
__attribute__((noinline)) static bool compare_reals(const struct frame *frame,
                                                    const struct expr *expr, int64_t *value)
{
    double a, b;
    if (!evaluate_real(frame, expr->left, &a) || !evaluate_real(frame, expr->right, &b))
        return false;
    *value = isunordered(a, b) ? expr->operation == EXPR_UNEQUAL
                               : combine(expr->operation, (a > b) - (a < b), 0);
    return true;
}

bool evaluate_operation(const struct frame *frame, const struct expr *expr, int64_t *value)
{
    int64_t a, b;
    switch (expr->operation) {
    case EXPR_ARGUMENT:
    case EXPR_ITEM:
        *value = value_of(frame, expr)->integer;
        return has_value(value_of(frame, expr));
    case EXPR_LENGTH:
        *value = frame->args[expr->number].length;
        return frame->args[expr->number].kind != O3L_KIND_NONE;
    case EXPR_GIVEN:
        *value = frame->args[expr->number].kind != O3L_KIND_NONE;
        /* An array of unknown length may yet count as absent. */
        return frame->args[expr->number].kind != O3L_UNKNOWN ||
               frame->schema->arguments[expr->number].kind != O3L_KIND_ARRAY;
    case EXPR_IS_CHOICE:
        *value = value_of(frame, expr)->kind != O3L_KIND_NONE &&
                 value_of(frame, expr)->choice == expr->index;
        return true;
    case EXPR_NOT:
        if (!evaluate(frame, expr->left, &a))
            return false;
        *value = !a;
        return true;
    case EXPR_AND:
    case EXPR_OR:
        return evaluate_logic(frame, expr, value);
    default:
        if (expr->left->is_real || expr->right->is_real)
            return compare_reals(frame, expr, value);
        if (!evaluate(frame, expr->left, &a) || !evaluate(frame, expr->right, &b))
            return false;
        *value = combine(expr->operation, a, b);
        return true;
    }
}

static double combine_reals(enum operation operation, double a, double b)
{
    switch (operation) {
    case EXPR_ADD:
        return a + b;
    case EXPR_SUBTRACT:
        return a - b;
    case EXPR_MULTIPLY:
        return a * b;
    case EXPR_DIVIDE:
        return a / b;
    case EXPR_MIN:
        return a < b || isnan(a) ? a : b;
    default:
        return a > b || isnan(a) ? a : b;
    }
}

bool evaluate_real(const struct frame *frame, const struct expr *expr, double *value)
{
    if (!expr->is_real) {
        int64_t whole = 0;
        bool known = evaluate(frame, expr, &whole);
        *value = (double)whole;
        return known;
    }
    if (expr->operation == EXPR_REAL) {
        *value = expr->real;
        return true;
    }
    if (expr->operation == EXPR_ARGUMENT || expr->operation == EXPR_ITEM) {
        /* As the op will see it: rounded to its type variable. */
        int variable = frame->schema->arguments[expr->number].rule.type_variable;
        const o3l_value *given = value_of(frame, expr);
        bool is_single = variable != NOWHERE && frame->types[variable] == O3L_F32;
        *value = is_single ? (float)given->real : given->real;
        return has_value(given);
    }
    double a, b;
    if (!evaluate_real(frame, expr->left, &a) || !evaluate_real(frame, expr->right, &b))
        return false;
    *value = combine_reals(expr->operation, a, b);
    return true;
}
