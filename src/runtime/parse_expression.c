/* Integer expressions over sizes and arguments, with Python's operators and precedence. */
#include <string.h>

#include "parser.h"

static const struct expr *parse_or(struct parser *parser);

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
    return make(parser, (struct expr){.operation = operation, .left = left, .right = right});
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

static const struct expr *parse_choice_test(struct parser *parser, int place)
{
    const struct rule *rule = &parser->schema->arguments[place].rule;
    bool negated = accept(parser, "!=");
    if (!negated)
        expect(parser, "==");
    const char *where = here(parser), *text = read_string(parser);
    int choice = 0;
    while (choice < rule->choice_count && strcmp(rule->choices[choice], text) != 0)
        choice++;
    if (choice == rule->choice_count)
        fail_at(parser, where, "expected one of the choices declared above");
    const struct expr *test =
        make(parser, (struct expr){.operation = EXPR_IS_CHOICE, .number = place, .choice = choice});
    return negated ? join(parser, EXPR_NOT, test, NULL) : test;
}

static const struct expr *parse_name(struct parser *parser)
{
    const o3l_schema *schema = parser->schema;
    bool is_given = accept(parser, "given");
    if (is_given)
        expect_open(parser, "(");
    const char *where = here(parser), *name = read_name(parser, "a size or a number");
    int place = find_parameter(schema->arguments, schema->argument_count, name);
    if (is_given) {
        if (place == NOWHERE || !schema->arguments[place].optional)
            fail_at(parser, where, "expected an optional argument");
        expect_close(parser, ")");
        return make(parser, (struct expr){.operation = EXPR_GIVEN, .number = place});
    }
    if (place == NOWHERE)
        return make(parser, (struct expr){.operation = EXPR_SIZE,
                                          .number = size_named(parser, name, where)});
    const struct parameter *argument = &schema->arguments[place];
    if (argument->kind == O3L_KIND_STR && !argument->is_list)
        return parse_choice_test(parser, place);
    if (argument->is_list || (argument->kind != O3L_KIND_INT && argument->kind != O3L_KIND_BOOL))
        fail_at(parser, where, "expected a size, or an int, bool or str argument");
    return make(parser, (struct expr){.operation = EXPR_ARGUMENT, .number = place});
}

static const struct expr *parse_atom(struct parser *parser)
{
    if (accept_open(parser, "(")) {
        const struct expr *inner = parse_or(parser);
        expect_close(parser, ")");
        return inner;
    }
    if (!peek(parser, "-") && !(*parser->at >= '0' && *parser->at <= '9'))
        return parse_name(parser);
    return make(parser, (struct expr){.operation = EXPR_NUMBER, .number = read_integer(parser)});
}

static const struct expr *parse_product(struct parser *parser)
{
    const struct expr *expr = parse_atom(parser);
    while (accept(parser, "*"))
        expr = join(parser, EXPR_MULTIPLY, expr, parse_atom(parser));
    return expr;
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

static struct formula with_text(struct parser *parser, const struct expr *(*parse)(struct parser *))
{
    const char *start = here(parser);
    const struct expr *expr = parse(parser);
    return (struct formula){.expr = expr, .text = text_since(parser, start)};
}

struct formula parse_formula(struct parser *parser)
{
    return with_text(parser, parse_or);
}

struct formula parse_sum(struct parser *parser)
{
    return with_text(parser, parse_terms);
}
