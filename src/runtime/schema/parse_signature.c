/* namespace::name(Type name=default, *, ...) -> (Type name, ...) */
#include <string.h>

#include "schema/parser.h"

enum { MAX_LIST_DEFAULT = 64 };

static int parse_kind(struct parser *parser)
{
    for (int kind = O3L_KIND_ARRAY; kind <= O3L_KIND_HANDLE; kind++)
        if (accept(parser, kind_name(kind)))
            return kind;
    expected(parser, "a type: Tensor, int, float, bool, str, ScalarType or Handle(Tag)");
    return O3L_KIND_NONE;
}

static struct parameter parse_type(struct parser *parser)
{
    const char *start = here(parser);
    struct parameter parameter = {
        .kind = parse_kind(parser),
        .doc = "",
        .rule = {.dtypes = ANY_DTYPE, .type_variable = NOWHERE, .dtype_argument = NOWHERE}};
    if (parameter.kind == O3L_KIND_HANDLE) {
        expect(parser, "(");
        parameter.handle_tag = read_name(parser, "the handle's tag");
        expect(parser, ")");
    } else if (parameter.kind == O3L_KIND_ARRAY && (peek(parser, "(") || peek(parser, "!"))) {
        expected(parser, "a plain Tensor: ops never change or alias their inputs");
    }
    parameter.optional = accept(parser, "?");
    if (accept(parser, "[")) {
        parameter.is_list = true;
        parameter.optional_items = parameter.optional;
        if (!peek(parser, "]")) {
            const char *where = here(parser);
            parameter.list_length = read_integer(parser);
            if (parameter.list_length < 1 || parameter.list_length > MAX_LIST_DEFAULT)
                fail_at(parser, where, "expected a length from 1 to %d", MAX_LIST_DEFAULT);
        }
        expect(parser, "]");
        parameter.optional = accept(parser, "?");
    }
    parameter.type_text = text_since(parser, start);
    return parameter;
}

static o3l_dtype parse_dtype_default(struct parser *parser)
{
    static const struct {
        const char *name;
        o3l_dtype dtype;
    } torch_names[] = {{"half", O3L_F16},  {"float", O3L_F32}, {"double", O3L_F64},
                       {"short", O3L_I16}, {"int", O3L_I32},   {"long", O3L_I64}};
    for (size_t i = 0; i < sizeof torch_names / sizeof *torch_names; i++)
        if (accept(parser, torch_names[i].name))
            return torch_names[i].dtype;
    size_t length = peek_name(parser);
    o3l_dtype dtype = dtype_named(parser->at, length);
    if (!dtype)
        expected(parser, "a dtype such as int32");
    parser->at += length;
    return dtype;
}

/* The default of an argument that is a number or an array: an array of rank 0. */
static const o3l_array *parse_number_as_array(struct parser *parser)
{
    struct {
        o3l_array array;
        o3l_value number;
    } *both = take(parser, sizeof *both);
    if (!both)
        return NULL;
    bool fraction = peek_fraction(parser);
    if (fraction)
        both->number.real = read_real(parser);
    else
        both->number.integer = read_integer(parser);
    both->array = (o3l_array){.data = &both->number.integer,
                              .size = 1,
                              .dtype = fraction ? O3L_F64 : O3L_I64,
                              .device_type = O3L_DEVICE_CPU};
    return &both->array;
}

static const o3l_value *parse_item(struct parser *parser, int kind, bool optional)
{
    o3l_value *value = take(parser, sizeof *value);
    if (!value || (optional && accept(parser, "None")))
        return value;
    if (peek(parser, "None"))
        expected(parser, "a value: None needs an optional type, marked with '?'");
    value->kind = kind;
    switch (kind) {
    case O3L_KIND_ARRAY:
        value->array = parse_number_as_array(parser);
        break;
    case O3L_KIND_INT:
        value->integer = read_integer(parser);
        break;
    case O3L_KIND_FLOAT:
        value->real = read_real(parser);
        break;
    case O3L_KIND_BOOL:
        value->integer = accept(parser, "True");
        if (!value->integer && !accept(parser, "False"))
            expected(parser, "True or False");
        break;
    case O3L_KIND_STR:
        value->text = read_string(parser);
        value->length = (int64_t)strlen(value->text);
        break;
    case O3L_KIND_DTYPE:
        value->dtype = parse_dtype_default(parser);
        break;
    default:
        expected(parser, "None, the only default of a handle");
    }
    return value;
}

static const o3l_value *parse_default(struct parser *parser, const struct parameter *parameter)
{
    if (!parameter->is_list || peek(parser, "None"))
        return parse_item(parser, parameter->kind, parameter->optional);
    const char *start = here(parser);
    const o3l_value *items[MAX_LIST_DEFAULT];
    int64_t count = 0;
    if (parameter->list_length && !peek(parser, "[")) {
        const o3l_value *repeated = parse_item(parser, parameter->kind, false);
        while (count < parameter->list_length)
            items[count++] = repeated;
    } else {
        expect(parser, "[");
        if (!peek(parser, "]"))
            do
                items[count++] = parse_item(parser, parameter->kind, parameter->optional_items);
            while (count < MAX_LIST_DEFAULT && accept(parser, ","));
        if (!accept(parser, "]"))
            fail_at(parser, here(parser), "expected ']' after at most %d items", MAX_LIST_DEFAULT);
    }
    if (parameter->list_length && count != parameter->list_length)
        fail_at(parser, start, "expected %d items", (int)parameter->list_length);

    size_t bytes = (size_t)count * sizeof(void *);
    void *kept = take(parser, bytes);
    o3l_value *list = take(parser, sizeof *list);
    if (kept && list)
        *list = (o3l_value){.kind = O3L_KIND_LIST,
                            .items = (const o3l_value **)memcpy(kept, (void *)items, bytes),
                            .length = count};
    return list;
}

static struct parameter *keep(struct parser *parser, const struct parameter *parameters, int count)
{
    struct parameter *kept = take(parser, (size_t)count * sizeof *kept);
    return kept ? memcpy(kept, parameters, (size_t)count * sizeof *kept) : NULL;
}

static void name_parameter(struct parser *parser, struct parameter *parameters, int place,
                           const char *name, const char *where)
{
    if (find_parameter(parameters, place, name) != NOWHERE)
        fail_at(parser, where, "expected a new name, but '%.100s' is a duplicate", name);
    parameters[place].name = name;
}

static void parse_arguments(struct parser *parser)
{
    struct parameter arguments[MAX_ARGUMENTS];
    int count = 0;
    bool keyword_only = false, after_default = false;
    expect(parser, "(");
    if (!peek(parser, ")"))
        do {
            if (!keyword_only && accept(parser, "*")) {
                keyword_only = true;
                expect(parser, ",");
            }
            if (count == MAX_ARGUMENTS) {
                fail_at(parser, here(parser), "expected at most %d arguments", MAX_ARGUMENTS);
                return;
            }
            struct parameter *argument = &arguments[count];
            *argument = parse_type(parser);
            argument->keyword_only = keyword_only;
            const char *where = here(parser);
            name_parameter(parser, arguments, count++, read_name(parser, "an argument name"),
                           where);
            if (accept(parser, "=")) {
                argument->default_value = parse_default(parser, argument);
                after_default = true;
            } else if (after_default && !keyword_only) {
                expected(parser, "a default, since an earlier argument has one");
            }
        } while (accept(parser, ","));
    if (!accept(parser, ")"))
        expected(parser, "',' or ')'");
    parser->schema->arguments = keep(parser, arguments, count);
    parser->schema->argument_count = count;
}

static const char *read_result_name(struct parser *parser, int place)
{
    if (peek_name(parser))
        return read_name(parser, "a result name");
    if (place == 0 && !peek(parser, ","))
        return "out";
    enum { NAME_BYTES = 16 };
    char *name = take(parser, NAME_BYTES);
    if (name)
        (void)snprintf(name, NAME_BYTES, "out%d", place);
    return name ? name : "";
}

static void parse_results(struct parser *parser)
{
    struct parameter results[MAX_RESULTS];
    int count = 0;
    bool several = accept(parser, "(");
    if (!several || !peek(parser, ")"))
        do {
            if (count == MAX_RESULTS) {
                fail_at(parser, here(parser), "expected at most %d results", MAX_RESULTS);
                return;
            }
            results[count] = parse_type(parser);
            const char *where = here(parser);
            name_parameter(parser, results, count, read_result_name(parser, count), where);
            count++;
        } while (several && accept(parser, ","));
    if (several && !accept(parser, ")"))
        expected(parser, "',' or ')'");
    parser->schema->results = keep(parser, results, count);
    parser->schema->result_count = count;
}

void parse_signature(struct parser *parser)
{
    const char *name_space = "", *name = read_name(parser, "the op's name");
    if (accept(parser, "::")) {
        name_space = name;
        name = read_name(parser, "the op's name");
    }
    if (parser->status != O3L_OK)
        return;
    parser->schema->name_space = name_space;
    parser->schema->name = name;
    parse_arguments(parser);
    expect(parser, "->");
    parse_results(parser);
    if (*here(parser))
        expected(parser, "the end of the signature");
}
