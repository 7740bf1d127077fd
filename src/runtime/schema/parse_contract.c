/* A contract: one clause to a line, or between semicolons. */
#include <string.h>

#include "schema/parser.h"

static void parse_type_variable(struct parser *parser, const char *name, const char *where)
{
    o3l_schema *schema = parser->schema;
    if (*name < 'A' || *name > 'Z')
        fail_at(parser, where, "expected an argument, or a type variable with a capital letter");
    for (int i = 0; i < schema->type_count; i++)
        if (strcmp(schema->types[i].name, name) == 0)
            fail_at(parser, where, "expected only one clause for '%.100s'", name);
    if (schema->type_count == MAX_TYPE_VARIABLES) {
        fail_at(parser, where, "expected at most %d type variables", MAX_TYPE_VARIABLES);
        return;
    }
    schema->types[schema->type_count++] = (struct type_variable){name, parse_dtypes(parser)};
}

static void parse_named_clause(struct parser *parser, bool is_result)
{
    o3l_schema *schema = parser->schema;
    struct parameter *parameters = is_result ? schema->results : schema->arguments;
    const char *where = here(parser), *name = read_name(parser, "a clause");
    int place =
        find_parameter(parameters, is_result ? schema->result_count : schema->argument_count, name);
    if (place != NOWHERE)
        mention(parser, where, is_result);
    expect(parser, ":");
    if (place == NOWHERE && is_result)
        fail_at(parser, where, "expected the name of a result");
    else if (place == NOWHERE)
        parse_type_variable(parser, name, where);
    else if (parameters[place].rule.text)
        fail_at(parser, where, "expected only one clause for '%.100s'", name);
    else
        parse_rule(parser, &parameters[place], is_result);
}

static void parse_requirement(struct parser *parser, const struct requirement ***tail)
{
    struct requirement *requirement = take(parser, sizeof *requirement);
    if (!requirement)
        return;
    parser->walks_lists = true;
    parser->lists = 0;
    requirement->formula = parse_formula(parser);
    requirement->lists = parser->lists;
    **tail = requirement;
    *tail = &requirement->next;
}

/* bound size <= limit if condition */
static void parse_size_bound(struct parser *parser, const struct size_bound ***tail)
{
    struct size_bound *bound = take(parser, sizeof *bound);
    if (!bound)
        return;
    const char *where = here(parser);
    bound->size = size_named(parser, read_name(parser, "a size"), where);
    if (!parser->schema->sizes[bound->size].from_results)
        fail_at(parser, where, "expected a size that has a '*' in a result above");
    expect(parser, "<=");
    parser->walks_lists = false;
    bound->limit = parse_sum(parser);
    if (accept(parser, "if"))
        bound->condition = parse_formula(parser);
    **tail = bound;
    *tail = &bound->next;
}

static void parse_gradient_input(struct parser *parser, struct gradient_input *input)
{
    const o3l_schema *schema = parser->schema;
    input->parameter = read_name(parser, "an argument of the gradient op");
    expect(parser, "=");
    if (peek_string(parser)) {
        input->name = read_string(parser);
        input->source = FROM_CHOICE;
        return;
    }
    bool is_gradient = accept(parser, "grad");
    if (is_gradient)
        expect(parser, "(");
    const char *where = here(parser);
    input->name = read_name(parser, "an argument, a result, a size or grad(result)");
    bool is_result = find_parameter(schema->results, schema->result_count, input->name) != NOWHERE;
    if (is_gradient) {
        if (!is_result)
            fail_at(parser, where, "expected the name of a result");
        expect(parser, ")");
        input->source = FROM_GRADIENT;
    } else if (find_parameter(schema->arguments, schema->argument_count, input->name) != NOWHERE) {
        input->source = FROM_ARGUMENT;
    } else if (is_result) {
        input->source = FROM_RESULT;
    } else {
        size_named(parser, input->name, where);
        input->source = FROM_SIZE;
    }
}

/* Its place, or 0 on a fault. */
static int read_tensor_argument(struct parser *parser)
{
    const o3l_schema *schema = parser->schema;
    const char *where = here(parser), *name = read_name(parser, "a Tensor argument");
    int place = find_parameter(schema->arguments, schema->argument_count, name);
    mention(parser, where, false);
    if (place != NOWHERE && schema->arguments[place].kind == O3L_KIND_ARRAY)
        return place;
    fail_at(parser, where, "expected a Tensor argument");
    return 0;
}

/* Adds a bit for each argument of a list. */
static void parse_tensor_arguments(struct parser *parser, uint64_t *set)
{
    do
        *set |= (uint64_t)1 << read_tensor_argument(parser);
    while (accept(parser, ","));
}

/* constant result in argument, ... */
static void parse_constant(struct parser *parser)
{
    o3l_schema *schema = parser->schema;
    const char *where = here(parser), *name = read_name(parser, "a result");
    int result = find_parameter(schema->results, schema->result_count, name);
    mention(parser, where, true);
    if (result == NOWHERE)
        fail_at(parser, where, "expected the name of a result");
    expect(parser, "in");
    do {
        where = here(parser);
        name = read_name(parser, "an argument");
        int argument = find_parameter(schema->arguments, schema->argument_count, name);
        mention(parser, where, false);
        if (argument == NOWHERE)
            fail_at(parser, where, "expected the name of an argument");
        else if (result != NOWHERE)
            schema->results[result].constant_in |= (uint64_t)1 << argument;
    } while (accept(parser, ","));
}

/* promote argument: dtypes -> dtype if condition */
static void parse_promotion(struct parser *parser, const struct promotion ***tail)
{
    struct promotion *promotion = take(parser, sizeof *promotion);
    if (!promotion)
        return;
    promotion->argument = read_tensor_argument(parser);
    expect(parser, ":");
    promotion->from = parse_dtypes(parser);
    expect(parser, "->");
    const char *where = here(parser);
    dtype_set to = parse_dtypes(parser);
    promotion->to = dtype_widest(to);
    if (to != dtype_bit(promotion->to))
        fail_at(parser, where, "expected one dtype");
    parser->walks_lists = false;
    if (accept(parser, "if"))
        promotion->condition = parse_formula(parser);
    **tail = promotion;
    *tail = &promotion->next;
}

static const struct gradient_input *parse_gradient_inputs(struct parser *parser)
{
    const struct gradient_input *first = NULL, **link = &first;
    expect_open(parser, "(");
    do {
        struct gradient_input *input = take(parser, sizeof *input);
        if (!input)
            return NULL;
        parse_gradient_input(parser, input);
        *link = input;
        link = &input->next;
    } while (accept(parser, ","));
    expect_close(parser, ")");
    return first;
}

/* gradient argument, ...: op(parameter=source, ...), which gives one gradient for each argument. */
static void parse_gradient(struct parser *parser, const struct gradient ***tail)
{
    const o3l_schema *schema = parser->schema;
    struct gradient *gradients[MAX_ARGUMENTS];
    int count = 0;
    do {
        const char *where = here(parser);
        int place = read_tensor_argument(parser);
        for (const struct gradient *other = schema->gradients; other; other = other->next)
            if (other->argument == schema->arguments[place].name)
                fail_at(parser, where, "expected only one gradient for '%.100s'", other->argument);
        struct gradient *gradient = take(parser, sizeof *gradient);
        if (!gradient)
            return;
        *gradient = (struct gradient){.argument = schema->arguments[place].name, .result = count};
        **tail = gradients[count++] = gradient;
        *tail = &gradient->next;
    } while (accept(parser, ","));
    expect(parser, ":");
    const char *op = read_name(parser, "the op that gives the gradient");
    const struct gradient_input *inputs = parse_gradient_inputs(parser);
    for (int i = 0; i < count; i++) {
        gradients[i]->op = op;
        gradients[i]->inputs = inputs;
        gradients[i]->result_count = count;
    }
}

/* A keyword followed by a colon is an argument of that name. */
static bool accept_keyword(struct parser *parser, struct clause *clause, const char *keyword)
{
    const char *start = parser->at;
    if (accept(parser, keyword) && !peek(parser, ":")) {
        clause->keyword = keyword;
        return true;
    }
    parser->at = start;
    return false;
}

static void check_sizes_are_bound(struct parser *parser)
{
    for (int i = 0; i < parser->schema->size_count; i++) {
        const struct size_variable *size = &parser->schema->sizes[i];
        if (size->from_arguments && size->from_results)
            fail_at(parser, parser->size_seen_at[i],
                    "expected no '*' on '%.100s', which an argument gives", size->name);
        if (!size->from_arguments && !size->from_results)
            fail_at(parser, parser->size_seen_at[i],
                    "expected '%.100s' to be an axis of an argument, or of a result with a '*'",
                    size->name);
    }
}

void parse_contract(struct parser *parser)
{
    o3l_schema *schema = parser->schema;
    const struct requirement **requirements = &schema->requirements;
    const struct size_bound **bounds = &schema->bounds;
    const struct gradient **gradients = &schema->gradients;
    const struct promotion **promotions = &schema->promotions;
    const struct clause **clauses = &schema->clauses;
    parser->by_lines = true;
    while (parser->status == O3L_OK && *here(parser)) {
        if (accept(parser, "\n") || accept(parser, ";"))
            continue;
        struct clause *clause = take(parser, sizeof *clause);
        if (!clause)
            return;
        *clause = (struct clause){.keyword = "", .start = here(parser)};
        *clauses = clause;
        clauses = &clause->next;
        parser->mentions = &clause->mentions;
        parser->terms = 0;
        if (accept_keyword(parser, clause, "require"))
            parse_requirement(parser, &requirements);
        else if (accept_keyword(parser, clause, "bound"))
            parse_size_bound(parser, &bounds);
        else if (accept_keyword(parser, clause, "gradient"))
            parse_gradient(parser, &gradients);
        else if (accept_keyword(parser, clause, "promote"))
            parse_promotion(parser, &promotions);
        else if (accept_keyword(parser, clause, "linear"))
            parse_tensor_arguments(parser, &schema->linear);
        else if (accept_keyword(parser, clause, "reduces"))
            parse_tensor_arguments(parser, &schema->reduces);
        else if (accept_keyword(parser, clause, "constant"))
            parse_constant(parser);
        else if (accept_keyword(parser, clause, "internal"))
            schema->internal = true;
        else if (accept_keyword(parser, clause, "linear_time"))
            schema->linear_time = true;
        else if (accept_keyword(parser, clause, "list_result"))
            schema->list_result = true;
        else
            parse_named_clause(parser, accept(parser, "->"));
        clause->end = parser->at;
        if (*here(parser) && !peek(parser, "\n") && !peek(parser, ";"))
            expected(parser, "the end of the clause");
    }
    check_sizes_are_bound(parser);
}
