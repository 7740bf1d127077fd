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
