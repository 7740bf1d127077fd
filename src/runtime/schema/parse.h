#ifndef PARSE_H
#define PARSE_H

#include "schema/schema.h"

/* Parses all three texts of `op` into *schema, which is zeroed, with memory from `arena`. */
int schema_parse(o3l_schema *schema, const o3l_op *op, struct arena *arena);

/* A shape or an expression by itself, as a catalogue stores them. With no signature to say
 * otherwise, each plain name is taken for a size. */
struct fragment {
    o3l_schema schema;
    const struct shape *shape;
    const struct expr *expr; /* if it is no shape */
};
int fragment_parse(struct fragment *fragment, const char *text, struct arena *arena);

#endif
