#include "check/explain.h"

#include <inttypes.h>

#include "check/evaluate.h"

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
    if (expr->operation == EXPR_ARGUMENT || expr->operation == EXPR_ITEM ||
        expr->operation == EXPR_LENGTH)
        names->arguments |= (uint64_t)1 << expr->number;
    find_names(expr->left, names);
    find_names(expr->right, names);
}

static void add_value(struct text *text, const o3l_value *value)
{
    enum { MOST_ITEMS = 16 };
    if (value->kind == O3L_KIND_FLOAT) {
        text_add_real(text, value->real);
    } else if (value->kind == O3L_KIND_INT || value->kind == O3L_KIND_BOOL) {
        text_add(text, "%" PRId64, value->integer);
    } else if (value->kind == O3L_KIND_LIST) {
        text_add(text, "[");
        for (int64_t i = 0; i < value->length && i < MOST_ITEMS; i++) {
            text_add(text, "%s", i ? ", " : "");
            add_value(text, value->items[i]);
        }
        text_add(text, "%s]", value->length > MOST_ITEMS ? ", ..." : "");
    } else {
        text_add(text, "%s", kind_name(value->kind));
    }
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
        if (names.arguments >> i & 1 && has_value(&frame->args[i])) {
            text_add(text, "%s %s = ", separator, schema->arguments[i].name);
            add_value(text, &frame->args[i]);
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

/* The row splits that divide the first axis of `shape`, if the op has any. */
static const struct parameter *splits_of_rows(const o3l_schema *schema, const struct shape *shape)
{
    for (int i = 0; i < schema->argument_count; i++) {
        const struct rule *rule = &schema->arguments[i].rule;
        if (rule->splits && rule->total.expr->operation == EXPR_SIZE &&
            rule->total.expr->number == shape->axes[0].size)
            return &schema->arguments[i];
    }
    return NULL;
}

void suggest_reshape(struct text *text, const struct frame *frame, const struct parameter *argument,
                     int rank, const int64_t *axes)
{
    const struct shape *shape = shapes_of(frame, &argument->rule);
    while (shape && (shape->count != 2 || shape->group != NOWHERE))
        shape = shape->alternative;
    if (!shape || argument->kind != O3L_KIND_ARRAY || argument->is_list)
        return;
    int64_t width = NOWHERE;
    bool has_width = shape->axes[1].length && evaluate(frame, shape->axes[1].length, &width);
    if (rank == 1 && axes[0] == 0 && !has_width)
        text_add(text,
                 ". An empty list does not tell the number of columns: write np.empty((0, 3)), "
                 "or however many there are");
    if (rank == 2 && axes[0] == width && axes[1] != width)
        text_add(text, ". If each column is an item, write %s.T", argument->name);
    if (rank != 3 || (has_width && axes[2] != width))
        return;
    text_add(text, ". If it is one image of rows, write %s.reshape(-1, %" PRId64 ")",
             argument->name, axes[2]);
    const struct parameter *splits = splits_of_rows(frame->schema, shape);
    if (splits)
        text_add(text, "; if it is a batch, also pass %s=np.arange(%" PRId64 " + 1) * %" PRId64,
                 splits->name, axes[0], axes[1]);
}
