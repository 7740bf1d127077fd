/* Prose, then sections that each start a line: @param name, @return name, @see, @example. */
#include <string.h>

#include "schema/parser.h"

static const char *read_section(struct parser *parser)
{
    const char *start = parser->at;
    const char *end = start == parser->start && *start == '@' ? start : strstr(start, "\n@");
    parser->at = end ? end : start + strlen(start);
    return text_since(parser, start);
}

static void parse_parameter_doc(struct parser *parser, struct parameter *parameters, int count,
                                const char *what)
{
    const char *where = here(parser);
    int place = find_parameter(parameters, count, read_name(parser, what));
    if (place == NOWHERE)
        fail_at(parser, where, "expected %s", what);
    else
        parameters[place].doc = read_section(parser);
}

void parse_doc(struct parser *parser)
{
    o3l_schema *schema = parser->schema;
    schema->description = read_section(parser);
    schema->see_also = schema->example = "";
    while (parser->status == O3L_OK && *here(parser)) {
        if (accept(parser, "@param"))
            parse_parameter_doc(parser, schema->arguments, schema->argument_count,
                                "the name of an argument");
        else if (accept(parser, "@return"))
            parse_parameter_doc(parser, schema->results, schema->result_count,
                                "the name of a result");
        else if (accept(parser, "@see"))
            schema->see_also = read_section(parser);
        else if (accept(parser, "@example"))
            schema->example = read_section(parser);
        else
            expected(parser, "@param, @return, @see or @example");
    }
}
