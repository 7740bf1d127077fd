/* What follows `name:` in a contract: dtype, shapes, role, bounds, choices. */
#include <string.h>

#include "schema/parser.h"

enum { MAX_CHOICES = 64 };

dtype_set parse_dtypes(struct parser *parser)
{
    dtype_set set = 0;
    do {
        size_t length = peek_name(parser);
        o3l_dtype dtype = dtype_named(parser->at, length);
        if (accept(parser, "any"))
            set |= ANY_DTYPE;
        else if (dtype)
            parser->at += length;
        else
            expected(parser, "a dtype such as f32 or i64");
        set |= dtype_bit(dtype);
    } while (accept(parser, "|"));
    return set;
}

static bool accept_type_variable(struct parser *parser, struct rule *rule)
{
    const o3l_schema *schema = parser->schema;
    for (int i = 0; i < schema->type_count; i++)
        if (accept(parser, schema->types[i].name)) {
            rule->type_variable = i;
            rule->dtypes = schema->types[i].dtypes;
            return true;
        }
    return false;
}

static void parse_element_type(struct parser *parser, struct rule *rule, bool is_result)
{
    const o3l_schema *schema = parser->schema;
    if (accept_type_variable(parser, rule))
        return;
    for (int i = 0; i < schema->argument_count; i++) {
        const struct parameter *argument = &schema->arguments[i];
        const char *where = here(parser);
        if (is_result && argument->kind == O3L_KIND_DTYPE && !argument->is_list &&
            accept(parser, argument->name)) {
            mention(parser, where, false);
            rule->dtype_argument = i;
            rule->dtypes = argument->rule.dtypes;
            return;
        }
    }
    size_t length = peek_name(parser);
    if (!peek(parser, "any") && !dtype_named(parser->at, length))
        expected(parser, "a dtype, a type variable declared above, or 'splits'");
    rule->dtypes = parse_dtypes(parser);
}

/* An axis of the form `N`, `N + 1` or `3 + N` can bind N. */
static struct axis axis_of(const struct expr *length)
{
    struct axis axis = {.length = length, .size = NOWHERE};
    const struct expr *size = length;
    if (length->operation == EXPR_ADD) {
        bool number_first = length->left->operation == EXPR_NUMBER;
        const struct expr *number = number_first ? length->left : length->right;
        if (number->operation == EXPR_NUMBER && number->number >= 0) {
            size = number_first ? length->right : length->left;
            axis.offset = number->number;
        }
    }
    if (size->operation == EXPR_SIZE)
        axis.size = (int)size->number;
    return axis;
}

static struct axis parse_group(struct parser *parser, bool is_result)
{
    const char *where = here(parser);
    const char *name = peek_name(parser) ? read_name(parser, "a name") : "...";
    int size = size_named(parser, name, where);
    parser->schema->sizes[size].is_group = true;
    parser->schema->sizes[size].from_arguments |= !is_result;
    return (struct axis){.size = size};
}

static struct axis parse_axis(struct parser *parser, bool is_result)
{
    if (accept(parser, "_"))
        return (struct axis){.size = NOWHERE};
    bool starred = is_result && accept(parser, "*");
    const char *where = here(parser);
    struct axis axis = axis_of(parse_sum(parser).expr);
    axis.text = text_since(parser, where);
    axis.starred = starred;
    if (axis.size != NOWHERE) {
        parser->schema->sizes[axis.size].from_arguments |= !is_result;
        parser->schema->sizes[axis.size].from_results |= starred;
    } else if (starred) {
        fail_at(parser, where, "expected the name of a size after '*'");
    }
    return axis;
}

static struct shape *make_shape(struct parser *parser, const struct axis *axes, int count,
                                int group, const char *text)
{
    struct shape *shape = take(parser, sizeof *shape + (size_t)count * sizeof *axes);
    if (!shape)
        return NULL;
    *shape = (struct shape){.text = text, .count = count, .group = group};
    for (int i = 0; i < count; i++) {
        shape->axes[i] = axes[i];
        shape->has_formulas |=
            axes[i].length && axes[i].size == NOWHERE && axes[i].length->operation != EXPR_NUMBER;
    }
    return shape;
}

struct shape *parse_shape(struct parser *parser, bool is_result)
{
    const char *start = here(parser);
    struct axis axes[O3L_MAX_RANK];
    int count = 0, group = NOWHERE;
    expect_open(parser, "[");
    if (!peek(parser, "]"))
        do {
            bool is_group = group == NOWHERE && accept(parser, "...");
            if (is_group)
                group = count;
            axes[count++] = (is_group ? parse_group : parse_axis)(parser, is_result);
        } while (count < O3L_MAX_RANK && accept(parser, ","));
    if (!peek(parser, "]"))
        fail_at(parser, here(parser), "expected ',' or ']', with at most %d axes", O3L_MAX_RANK);
    expect_close(parser, "]");
    return make_shape(parser, axes, count, group, text_since(parser, start));
}

static bool is_flag(const struct parser *parser, const struct expr *expr)
{
    if (expr && expr->operation == EXPR_NOT)
        expr = expr->left;
    if (!expr || expr->operation != EXPR_ARGUMENT)
        return false;
    const struct parameter *flag = &parser->schema->arguments[expr->number];
    return flag->kind == O3L_KIND_BOOL && !flag->optional && !flag->is_list;
}

static void parse_shapes(struct parser *parser, struct parameter *parameter, bool is_result)
{
    struct rule *rule = &parameter->rule;
    struct shape *last = parse_shape(parser, is_result);
    rule->shape = last;
    if (accept(parser, "if")) {
        const char *where = here(parser);
        rule->condition = parse_formula(parser);
        if (!is_result && !is_flag(parser, rule->condition.expr))
            fail_at(parser, where, "expected a bool argument, since this shape binds sizes");
        expect(parser, "else");
        rule->otherwise = parse_shape(parser, is_result);
        return;
    }
    while (last && accept(parser, "|")) {
        const char *where = here(parser);
        if (!accept(parser, "absent")) {
            struct shape *next = parse_shape(parser, is_result);
            last->alternative = next;
            last = next;
        } else if (is_result || !parameter->optional || parameter->is_list) {
            fail_at(parser, where, "expected a shape: only a 'Tensor?' argument can be absent");
        } else {
            rule->may_be_absent = true;
        }
    }
}

/* splits[R] is i64[R + 1]. */
static void parse_splits(struct parser *parser, struct rule *rule, bool is_result)
{
    static const struct expr one = {.operation = EXPR_NUMBER, .number = 1};
    expect_open(parser, "[");
    const char *start = here(parser);
    struct axis axis = parse_axis(parser, is_result);
    const char *rows = text_since(parser, start);
    if (!axis.length || axis.offset == INT64_MAX)
        fail_at(parser, start, "expected the number of rows");
    expect_close(parser, "]");
    size_t text_bytes = strlen(rows) + sizeof "[ + 1]";
    char *text = take(parser, text_bytes);
    char *length_text = take(parser, text_bytes);
    struct expr *length = take(parser, sizeof *length);
    if (!text || !length_text || !length)
        return;
    (void)snprintf(text, text_bytes, "[%s + 1]", rows);
    (void)snprintf(length_text, text_bytes, "%s + 1", axis.text);
    *length = (struct expr){.operation = EXPR_ADD, .left = axis.length, .right = &one};
    axis.length = length;
    axis.text = length_text;
    axis.offset++;
    rule->shape = make_shape(parser, &axis, 1, NOWHERE, text);
    rule->dtypes = dtype_bit(O3L_I64);
    rule->splits = accept(parser, "within") ? SPLITS_WITHIN : SPLITS_OF;
    if (rule->splits == SPLITS_OF && !accept(parser, "of"))
        expected(parser, "'of' or 'within'");
    rule->total = parse_sum(parser);
}

static void parse_bound(struct parser *parser, struct bound *bound, bool integers)
{
    const char *start = here(parser);
    if (bound->text)
        fail_at(parser, start, "expected only one bound on this side");
    struct formula limit = integers ? parse_sum(parser) : parse_real_sum(parser);
    bound->expr = limit.expr;
    bound->text = limit.text;
}

static bool accept_limit(struct parser *parser, struct rule *rule, bool integers)
{
    if (accept(parser, "finite")) {
        rule->finite = true;
    } else if (accept(parser, "in")) {
        rule->low.open = accept(parser, "(");
        if (!rule->low.open && !accept(parser, "["))
            expected(parser, "'[' or '('");
        parse_bound(parser, &rule->low, integers);
        expect(parser, ",");
        parse_bound(parser, &rule->high, integers);
        rule->high.open = accept(parser, ")");
        if (!rule->high.open && !accept(parser, "]"))
            expected(parser, "']' or ')'");
    } else if (peek(parser, ">") || peek(parser, "<")) {
        struct bound *bound = *parser->at++ == '>' ? &rule->low : &rule->high;
        bound->open = !accept(parser, "=");
        parse_bound(parser, bound, integers);
    } else {
        return false;
    }
    return true;
}

static bool accept_role(struct parser *parser, struct rule *rule)
{
    const char *where = here(parser);
    if (accept(parser, "data"))
        rule->role = ROLE_DATA;
    else if (accept(parser, "setting"))
        rule->role = ROLE_SETTING;
    else if (accept(parser, "index"))
        rule->role = ROLE_INDEX;
    else
        return false;
    if (rule->role == ROLE_INDEX && !dtypes_are_integers(rule->dtypes))
        fail_at(parser, where, "expected only integer dtypes for an index");
    return true;
}

static bool accept_sum(struct parser *parser, struct rule *rule, bool integers)
{
    const char *where = here(parser);
    if (!accept(parser, "sum"))
        return false;
    if (!integers)
        fail_at(parser, where, "expected only integer dtypes under a sum");
    else if (rule->total.text)
        fail_at(parser, where, "expected only one sum");
    rule->total = parse_sum(parser);
    return true;
}

static void parse_array_rule(struct parser *parser, struct parameter *parameter, bool is_result)
{
    struct rule *rule = &parameter->rule;
    if (accept(parser, "splits")) {
        parse_splits(parser, rule, is_result);
    } else {
        parse_element_type(parser, rule, is_result);
        if (peek(parser, "["))
            parse_shapes(parser, parameter, is_result);
    }
    bool integers = dtypes_are_integers(rule->dtypes);
    rule->role = integers ? ROLE_INDEX : ROLE_DATA;
    const char *start = here(parser);
    while (!rule->splits && (accept_role(parser, rule) || accept_limit(parser, rule, integers) ||
                             accept_sum(parser, rule, integers))) {
    }
    dtype_set unscannable = dtype_bit(O3L_BOOL) | dtype_bit(O3L_F16) | dtype_bit(O3L_BF16) |
                            dtype_bit(O3L_C64) | dtype_bit(O3L_C128);
    if ((rule->finite || rule->low.text || rule->high.text) && rule->dtypes & unscannable)
        fail_at(parser, start, "expected only integer dtypes, f32 or f64 under a limit");
    if (accept(parser, "unless"))
        rule->unless = parse_formula(parser);
    for (const struct shape *shape = rule->shape; shape; shape = shape->alternative)
        rule->has_rows |= shape->count > 1 && shape->group == NOWHERE;
    /* None for splits stands for one row of a total that another argument binds. */
    rule->checked_late = (rule->splits == SPLITS_OF && parameter->optional) ||
                         (rule->shape && (rule->shape->alternative || rule->shape->has_formulas)) ||
                         (rule->otherwise && rule->otherwise->has_formulas);
}

/* A handle remembers a dtype and sizes, as if it were an array. */
static void parse_handle_rule(struct parser *parser, struct rule *rule, bool is_result)
{
    if (!peek(parser, "[") && !accept_type_variable(parser, rule))
        expected(parser, "a type variable declared above, or sizes in brackets");
    if (!peek(parser, "["))
        return;
    const char *start = here(parser);
    const struct shape *shape = rule->shape = parse_shape(parser, is_result);
    for (int i = 0; shape && i < shape->count; i++)
        if (!shape->axes[i].length)
            fail_at(parser, start, "expected a size for each axis of a handle");
}

static void parse_choices(struct parser *parser, struct rule *rule)
{
    if (!(rule->choices = (const char **)take(parser, MAX_CHOICES * sizeof(char *))))
        return;
    do
        rule->choices[rule->choice_count++] = read_string(parser);
    while (rule->choice_count < MAX_CHOICES && accept(parser, "|"));
}

void parse_rule(struct parser *parser, struct parameter *parameter, bool is_result)
{
    struct rule *rule = &parameter->rule;
    const char *start = here(parser);
    parser->walks_lists = parameter->is_list && !is_result;
    switch (parameter->kind) {
    case O3L_KIND_ARRAY:
        parse_array_rule(parser, parameter, is_result);
        break;
    case O3L_KIND_HANDLE:
        parse_handle_rule(parser, rule, is_result);
        break;
    case O3L_KIND_INT:
    case O3L_KIND_FLOAT:
        if (parameter->kind == O3L_KIND_FLOAT)
            accept_type_variable(parser, rule);
        while (accept_limit(parser, rule, parameter->kind == O3L_KIND_INT)) {
        }
        if (here(parser) == start)
            expected(parser, "a limit such as '>= 1', 'in [0, N)' or 'finite'");
        break;
    case O3L_KIND_STR:
        parse_choices(parser, rule);
        break;
    case O3L_KIND_DTYPE:
        rule->dtypes = parse_dtypes(parser);
        break;
    default:
        fail_at(parser, start, "expected no rule for a bool");
    }
    rule->text = text_since(parser, start);
    rule->has_content_checks =
        rule->total.text || rule->finite || rule->low.text || rule->high.text;
    parser->schema->has_late_checks |= rule->checked_late && !is_result;
}
