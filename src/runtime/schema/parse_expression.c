/* Expressions over sizes and arguments, with Python's operators and precedence. */
#include <string.h>

#include "schema/parser.h"

static const struct expr *parse_or(struct parser *parser);
static const struct expr *parse_terms(struct parser *parser);

/* Never NULL. The cap on terms bounds the recursion of all who walk an expression. */
static const struct expr *make(struct parser *parser, struct expr expr)
{
    static const struct expr blank;
    if (++parser->terms > MAX_TERMS)
        fail_at(parser, here(parser), "expected at most %d terms in a clause", MAX_TERMS);
    struct expr *kept = take(parser, sizeof *kept);
    if (!kept)
        return &blank;
    *kept = expr;
    return kept;
}

static const struct expr *join(struct parser *parser, enum operation operation,
                               const struct expr *left, const struct expr *right)
{
    bool has_real = left->is_real || (right && right->is_real);
    bool is_logic = operation == EXPR_NOT || operation == EXPR_AND || operation == EXPR_OR;
    if (has_real && (is_logic || operation == EXPR_MODULO))
        fail_at(parser, here(parser), "expected no float beside %s",
                is_logic ? "'and', 'or' or 'not': compare it" : "'%'");
    return make(parser, (struct expr){.operation = operation,
                                      .is_real = has_real && operation >= EXPR_ADD,
                                      .left = left,
                                      .right = right});
}

int size_named(struct parser *parser, const char *name, const char *where)
{
    o3l_schema *schema = parser->schema;
    for (int i = 0; i < schema->size_count; i++)
        if (strcmp(schema->sizes[i].name, name) == 0)
            return i;
    if (schema->size_count == MAX_SIZES) {
        fail_at(parser, where, "expected at most %d sizes", MAX_SIZES);
        return 0;
    }
    parser->size_seen_at[schema->size_count] = where;
    schema->sizes[schema->size_count].name = name;
    return schema->size_count++;
}

/* Reads a name. *argument is NULL unless it is that of an argument. */
static struct expr read_operand(struct parser *parser, enum operation operation,
                                const struct parameter **argument)
{
    const o3l_schema *schema = parser->schema;
    const char *where = here(parser), *name = read_name(parser, "a size or a number");
    int place = find_parameter(schema->arguments, schema->argument_count, name);
    *argument = place == NOWHERE ? NULL : &schema->arguments[place];
    if (*argument)
        mention(parser, where, false);
    return (struct expr){.operation = operation, .number = place, .name = name};
}

static bool peek_choice_test(struct parser *parser)
{
    const char *start = parser->at;
    bool found = (accept(parser, "==") || accept(parser, "!=")) && peek_string(parser);
    parser->at = start;
    return found;
}

static const struct expr *parse_choice_test(struct parser *parser, struct expr test,
                                            const struct parameter *argument)
{
    bool negated = accept(parser, "!=");
    if (!negated)
        expect(parser, "==");
    const char *where = here(parser);
    test.operation = EXPR_IS_CHOICE;
    test.choice = read_string(parser);
    while (argument && test.index < argument->rule.choice_count &&
           strcmp(argument->rule.choices[test.index], test.choice) != 0)
        test.index++;
    if (argument && test.index == argument->rule.choice_count)
        fail_at(parser, where, "expected one of the choices declared above");
    return negated ? join(parser, EXPR_NOT, make(parser, test), NULL) : make(parser, test);
}

static void parse_index(struct parser *parser, struct expr *item, const struct parameter *list)
{
    const char *where = here(parser);
    int64_t index = read_integer(parser);
    int64_t length = list && list->list_length ? list->list_length : INT32_MAX;
    if (index < 0 || index >= length)
        fail_at(parser, where, "expected an index from 0 to %d", (int)length - 1);
    expect_close(parser, "]");
    item->operation = EXPR_ITEM;
    item->index = (int)index;
}

static const struct expr *parse_name(struct parser *parser)
{
    const char *where = here(parser);
    const struct parameter *argument;
    struct expr expr = read_operand(parser, EXPR_ARGUMENT, &argument);
    if ((argument ? argument->is_list : parser->is_fragment) && accept_open(parser, "[")) {
        parse_index(parser, &expr, argument);
    } else if (argument ? argument->kind == O3L_KIND_STR && !argument->is_list
                        : parser->is_fragment && peek_choice_test(parser)) {
        return parse_choice_test(parser, expr, argument);
    } else if (!argument) {
        expr.operation = EXPR_SIZE;
        expr.number = size_named(parser, expr.name, where);
    } else if (argument->is_list) {
        if (!parser->walks_lists)
            fail_at(parser, where, "expected one item of the list, such as %.100s[0]", expr.name);
        parser->lists |= (uint64_t)1 << expr.number;
    }
    expr.is_real = argument && argument->kind == O3L_KIND_FLOAT;
    if (argument && !expr.is_real && argument->kind != O3L_KIND_INT &&
        argument->kind != O3L_KIND_BOOL)
        fail_at(parser, where, "expected a size, or an int, float, bool or str argument");
    return make(parser, expr);
}

/* given(optional) or len(list), after the bracket. */
static const struct expr *parse_query(struct parser *parser, enum operation operation)
{
    const char *where = here(parser);
    const struct parameter *argument;
    struct expr expr = read_operand(parser, operation, &argument);
    bool is_given = operation == EXPR_GIVEN;
    if (argument ? !(is_given ? argument->optional : argument->is_list) : !parser->is_fragment)
        fail_at(parser, where, "expected %s argument", is_given ? "an optional" : "a list");
    expect_close(parser, ")");
    return make(parser, expr);
}

/* min(a, b, ...) or max, after the bracket. */
static const struct expr *parse_extreme(struct parser *parser, enum operation operation)
{
    const struct expr *expr = parse_terms(parser);
    expect(parser, ",");
    do
        expr = join(parser, operation, expr, parse_terms(parser));
    while (accept(parser, ","));
    expect_close(parser, ")");
    return expr;
}

/* Without a bracket after it, the word is an ordinary name. */
static bool accept_function(struct parser *parser, const char *name)
{
    const char *start = parser->at;
    if (accept(parser, name) && accept_open(parser, "("))
        return true;
    parser->at = start;
    return false;
}

static const struct expr *parse_atom(struct parser *parser)
{
    if (accept_open(parser, "(")) {
        const struct expr *inner = parse_or(parser);
        expect_close(parser, ")");
        return inner;
    }
    if (accept_function(parser, "given"))
        return parse_query(parser, EXPR_GIVEN);
    if (accept_function(parser, "len"))
        return parse_query(parser, EXPR_LENGTH);
    if (accept_function(parser, "min"))
        return parse_extreme(parser, EXPR_MIN);
    if (accept_function(parser, "max"))
        return parse_extreme(parser, EXPR_MAX);
    const o3l_schema *schema = parser->schema;
    bool names_argument =
        peek(parser, "inf") &&
        find_parameter(schema->arguments, schema->argument_count, "inf") != NOWHERE;
    if (peek_fraction(parser) && !names_argument)
        return make(
            parser,
            (struct expr){.operation = EXPR_REAL, .is_real = true, .real = read_real(parser)});
    if (!peek(parser, "-") && !(*parser->at >= '0' && *parser->at <= '9'))
        return parse_name(parser);
    return make(parser, (struct expr){.operation = EXPR_NUMBER, .number = read_integer(parser)});
}

static const struct expr *parse_product(struct parser *parser)
{
    const struct expr *expr = parse_atom(parser);
    for (;;) {
        if (accept(parser, "*"))
            expr = join(parser, EXPR_MULTIPLY, expr, parse_atom(parser));
        else if (accept(parser, "/"))
            expr = join(parser, EXPR_DIVIDE, expr, parse_atom(parser));
        else if (accept(parser, "%"))
            expr = join(parser, EXPR_MODULO, expr, parse_atom(parser));
        else
            return expr;
    }
}

static const struct expr *parse_terms(struct parser *parser)
{
    const struct expr *expr = parse_product(parser);
    for (;;) {
        bool add = accept(parser, "+");
        if (!add && !accept(parser, "-"))
            return expr;
        expr = join(parser, add ? EXPR_ADD : EXPR_SUBTRACT, expr, parse_product(parser));
    }
}

static bool accept_comparison(struct parser *parser, enum operation *operation)
{
    static const struct {
        const char *token;
        enum operation operation;
    } comparisons[] = {{"==", EXPR_EQUAL},    {"!=", EXPR_UNEQUAL}, {"<=", EXPR_AT_MOST},
                       {">=", EXPR_AT_LEAST}, {"<", EXPR_LESS},     {">", EXPR_GREATER}};
    for (size_t i = 0; i < sizeof comparisons / sizeof *comparisons; i++)
        if (accept(parser, comparisons[i].token)) {
            *operation = comparisons[i].operation;
            return true;
        }
    return false;
}

static const struct expr *parse_comparison(struct parser *parser)
{
    bool negated = accept(parser, "not");
    const struct expr *left = parse_terms(parser), *chain = NULL;
    int shared_terms = 0;
    for (enum operation operation; accept_comparison(parser, &operation);) {
        int before = parser->terms += shared_terms; /* The middle of a chain is walked twice. */
        const struct expr *right = parse_terms(parser);
        shared_terms = parser->terms - before;
        const struct expr *link = join(parser, operation, left, right);
        chain = chain ? join(parser, EXPR_AND, chain, link) : link;
        left = right;
    }
    const struct expr *expr = chain ? chain : left;
    return negated ? join(parser, EXPR_NOT, expr, NULL) : expr;
}

static const struct expr *parse_and(struct parser *parser)
{
    const struct expr *expr = parse_comparison(parser);
    while (accept(parser, "and"))
        expr = join(parser, EXPR_AND, expr, parse_comparison(parser));
    return expr;
}

static const struct expr *parse_or(struct parser *parser)
{
    const struct expr *expr = parse_and(parser);
    while (accept(parser, "or"))
        expr = join(parser, EXPR_OR, expr, parse_and(parser));
    return expr;
}

/* `instead` is what a value that is a float should have been; NULL if it may be one. */
static struct formula with_text(struct parser *parser, const struct expr *(*parse)(struct parser *),
                                const char *instead)
{
    const char *start = here(parser);
    const struct expr *expr = parse(parser);
    if (instead && expr->is_real)
        fail_at(parser, start, "expected %s", instead);
    return (struct formula){.expr = expr, .text = text_since(parser, start)};
}

struct formula parse_any_expression(struct parser *parser)
{
    return with_text(parser, parse_or, NULL);
}

struct formula parse_formula(struct parser *parser)
{
    return with_text(parser, parse_or, "a condition, not a float");
}

struct formula parse_real_sum(struct parser *parser)
{
    return with_text(parser, parse_terms, NULL);
}

struct formula parse_sum(struct parser *parser)
{
    return with_text(parser, parse_terms, "an integer");
}
