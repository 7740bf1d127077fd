#include "schema/parse.h"

#include <string.h>

#include "schema/parser.h"

static int parse_part(struct parser parser, const char *part, const char *text,
                      void (*parse)(struct parser *))
{
    parser.part = part;
    parser.start = parser.at = text ? text : "";
    if (strlen(parser.start) > MAX_TEXT_BYTES)
        fail_at(&parser, parser.start, "expected at most %d bytes", MAX_TEXT_BYTES);
    else
        parse(&parser);
    return parser.status;
}

static void summarize_for_hosts(struct parameter *parameters, int count)
{
    for (struct parameter *each = parameters; count-- > 0; each++)
        each->for_hosts = (o3l_parameter){.name = each->name,
                                          .kind = each->kind,
                                          .is_list = each->is_list,
                                          .is_optional = each->optional,
                                          .has_optional_items = each->optional_items,
                                          .has_default = each->default_value != NULL};
}

int schema_parse(o3l_schema *schema, const o3l_op *op, struct arena *arena)
{
    schema->op = op;
    schema->family = "";
    struct parser parser = {.schema = schema, .arena = arena};
    int status = parse_part(parser, "signature", op->signature, parse_signature);
    if (status == O3L_OK)
        status = parse_part(parser, "contract", op->contract, parse_contract);
    if (status == O3L_OK)
        status = parse_part(parser, "doc", op->doc, parse_doc);
    if (status == O3L_OK) {
        summarize_for_hosts(schema->arguments, schema->argument_count);
        summarize_for_hosts(schema->results, schema->result_count);
    }
    return status;
}

int fragment_parse(struct fragment *fragment, const char *text, struct arena *arena)
{
    *fragment = (struct fragment){0};
    struct parser parser = {.schema = &fragment->schema,
                            .arena = arena,
                            .part = "expression",
                            .start = text,
                            .at = text,
                            .is_fragment = true};
    if (peek(&parser, "["))
        fragment->shape = parse_shape(&parser, true);
    else
        fragment->expr = parse_any_expression(&parser).expr;
    if (*here(&parser))
        expected(&parser, "the end");
    return parser.status;
}
