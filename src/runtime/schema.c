#include <string.h>

#include "parser.h"

int find_parameter(const struct parameter *parameters, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(parameters[i].name, name) == 0)
            return i;
    return NOWHERE;
}

const char *kind_name(int kind)
{
    static const char *const names[] = {"None", "Tensor",     "int",    "float", "bool",
                                        "str",  "ScalarType", "Handle", "list"};
    return kind >= 0 && kind <= O3L_KIND_LIST ? names[kind] : "an unknown kind";
}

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
    struct parser parser = {.schema = schema, .arena = arena};
    int status = parse_part(parser, "signature", op->signature, parse_signature);
    if (status == O3L_OK)
        status = parse_part(parser, "contract", op->contract, parse_contract);
    if (status == O3L_OK)
        status = parse_part(parser, "doc", op->doc, parse_doc);
    return status;
}
