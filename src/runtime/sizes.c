/* Size variables: binding them from shapes, and computing with them. */
#include <inttypes.h>
#include <string.h>

#include "validate.h"

bool count_elements(o3l_array *array)
{
    /* As in NumPy, the other axes of an empty array must not overflow either. */
    int64_t size = 1, bytes;
    bool empty = false;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t length = array->shape[axis];
        empty |= length == 0;
        if (length < 0 || (length && __builtin_mul_overflow(size, length, &size)))
            return false;
    }
    array->size = empty ? 0 : size;
    return !__builtin_mul_overflow(size, o3l_item_bytes(array->dtype), &bytes);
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

bool evaluate_operation(const struct frame *frame, const struct expr *expr, int64_t *value)
{
    int64_t a, b;
    switch (expr->operation) {
    case EXPR_ARGUMENT:
        *value = frame->args[expr->number].integer;
        return frame->args[expr->number].kind != O3L_KIND_NONE;
    case EXPR_GIVEN:
        *value = frame->args[expr->number].kind != O3L_KIND_NONE;
        return true;
    case EXPR_IS_CHOICE:
        *value = frame->args[expr->number].kind != O3L_KIND_NONE &&
                 frame->args[expr->number].choice == expr->choice;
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
        if (!evaluate(frame, expr->left, &a) || !evaluate(frame, expr->right, &b))
            return false;
        *value = combine(expr->operation, a, b);
        return true;
    }
}

static void bind(struct frame *frame, int size, struct size value)
{
    frame->sizes[size] = value;
    frame->known_sizes |= (uint32_t)1 << size;
}

static bool match_group(struct frame *frame, const struct parameter *source, int size, int rank,
                        const int64_t *axes)
{
    int64_t product = 1;
    for (int axis = 0; axis < rank; axis++)
        product *= axes[axis];
    if (!is_known(frame, size))
        bind(frame, size, (struct size){product, axes, rank, source});
    struct size *known = &frame->sizes[size];
    if (known->rank == NOWHERE && known->value == product) {
        known->axes = axes;
        known->rank = rank;
    }
    return known->rank == rank &&
           (!rank || memcmp(known->axes, axes, (size_t)rank * sizeof *axes) == 0);
}

static inline bool match_axis(struct frame *frame, const struct parameter *source,
                              const struct axis *axis, int64_t length)
{
    if (axis->size == NOWHERE)
        return !axis->length || axis->length->operation != EXPR_NUMBER ||
               axis->length->number == length;
    length -= axis->offset;
    if (is_known(frame, axis->size))
        return frame->sizes[axis->size].value == length;
    bind(frame, axis->size, (struct size){length, NULL, NOWHERE, source});
    return length >= 0;
}

static bool match_one(struct frame *frame, const struct parameter *source,
                      const struct shape *shape, int rank, const int64_t *axes)
{
    int extra = rank - shape->count;
    if (shape->group == NOWHERE ? extra != 0 : extra < -1)
        return false;
    for (int i = 0; i < shape->count; i++)
        if (!(i == shape->group
                  ? match_group(frame, source, shape->axes[i].size, extra + 1, axes + i)
                  : match_axis(frame, source, &shape->axes[i],
                               axes[i > shape->group ? i + extra : i])))
            return false;
    /* Formulas come last, since they may use a size that a later axis binds. */
    for (int i = 0; shape->has_formulas && i < shape->count; i++) {
        const struct axis *axis = &shape->axes[i];
        int64_t wanted;
        if (axis->length && axis->size == NOWHERE && evaluate(frame, axis->length, &wanted) &&
            wanted != axes[i > shape->group ? i + extra : i])
            return false;
    }
    return true;
}

__attribute__((noinline)) static bool match_any(struct frame *frame, const struct parameter *source,
                                                const struct shape *shape, int rank,
                                                const int64_t *axes)
{
    uint32_t known_before = frame->known_sizes;
    for (const struct shape *each = shape; each; each = each->alternative) {
        if (match_one(frame, source, each, rank, axes))
            return true;
        frame->known_sizes = known_before;
    }
    return !shape;
}

bool match_shape(struct frame *frame, const struct parameter *source, const struct shape *shape,
                 int rank, const int64_t *axes)
{
    if (!shape || shape->alternative || shape->has_formulas || shape->group != NOWHERE)
        return match_any(frame, source, shape, rank, axes);
    uint32_t known_before = frame->known_sizes;
    bool fits = rank == shape->count;
    for (int i = 0; fits && i < rank; i++)
        fits = match_axis(frame, source, &shape->axes[i], axes[i]);
    if (!fits)
        frame->known_sizes = known_before;
    return fits;
}

struct mentioned {
    uint32_t sizes;
    uint64_t arguments;
};

static void find_names(const struct expr *expr, struct mentioned *names)
{
    if (!expr)
        return;
    if (expr->operation == EXPR_SIZE)
        names->sizes |= (uint32_t)1 << expr->number;
    if (expr->operation == EXPR_ARGUMENT)
        names->arguments |= (uint64_t)1 << expr->number;
    find_names(expr->left, names);
    find_names(expr->right, names);
}

static void explain(struct text *text, const struct frame *frame, struct mentioned names)
{
    const o3l_schema *schema = frame->schema;
    const char *separator = ", where";
    for (int i = 0; i < schema->size_count; i++)
        if (names.sizes >> i & 1 && is_known(frame, i)) {
            const struct size *size = &frame->sizes[i];
            text_add(text, "%s %s = ", separator, schema->sizes[i].name);
            if (size->rank == NOWHERE)
                text_add(text, "%" PRId64, size->value);
            else
                text_add_shape(text, size->rank, size->axes);
            text_add(text, " (from %s%s)", size->source->name,
                     size->source->rule.splits && size->source->optional && size->value == 1
                         ? ", which is one item or None"
                         : "");
            separator = " and";
        }
    for (int i = 0; i < schema->argument_count; i++)
        if (names.arguments >> i & 1 && frame->args[i].kind != O3L_KIND_NONE) {
            text_add(text, "%s %s = %" PRId64, separator, schema->arguments[i].name,
                     frame->args[i].integer);
            separator = " and";
        }
}

void explain_expression(struct text *text, const struct frame *frame, const struct expr *expr)
{
    struct mentioned names = {0};
    find_names(expr, &names);
    explain(text, frame, names);
}

void explain_shape(struct text *text, const struct frame *frame, const struct shape *shape)
{
    struct mentioned names = {0};
    for (; shape; shape = shape->alternative)
        for (int i = 0; i < shape->count; i++) {
            find_names(shape->axes[i].length, &names);
            if (i == shape->group)
                names.sizes |= (uint32_t)1 << shape->axes[i].size;
        }
    explain(text, frame, names);
}
