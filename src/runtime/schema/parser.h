/* What the parsers of signatures, contracts and docs share.
 *
 * The first fault sticks: from then on nothing matches and every piece read is a harmless blank,
 * so a parser checks `status` only where it would otherwise use such a blank. */
#ifndef PARSER_H
#define PARSER_H

#include "schema/schema.h"

struct parser {
    o3l_schema *schema;
    struct arena *arena;
    const char *part; /* "signature", "contract" or "doc" */
    const char *start, *at;
    bool by_lines;                   /* a line break outside brackets ends a clause */
    bool is_fragment;                /* there is no signature to look names up in */
    bool walks_lists;                /* the name of a list may stand for each of its items */
    uint64_t lists;                  /* one bit for each list that did */
    const struct mention **mentions; /* where the next one goes */
    int nesting, terms;
    int status;
    const char *size_seen_at[MAX_SIZES];
};

void parse_signature(struct parser *parser);
void parse_contract(struct parser *parser);
void parse_doc(struct parser *parser);
struct formula parse_any_expression(struct parser *parser);
/* A condition. */
struct formula parse_formula(struct parser *parser);
/* Arithmetic alone, so that a comparison may follow it. */
struct formula parse_real_sum(struct parser *parser);
/* The same, with no floats. */
struct formula parse_sum(struct parser *parser);
struct shape *parse_shape(struct parser *parser, bool is_result);
/* The rule of an argument or result, after its colon. */
void parse_rule(struct parser *parser, struct parameter *parameter, bool is_result);
dtype_set parse_dtypes(struct parser *parser);
/* The place of a size variable, which is added if it is new. */
int size_named(struct parser *parser, const char *name, const char *where);

PRINTF_LIKE(3) void fail_at(struct parser *parser, const char *where, const char *format, ...);
void expected(struct parser *parser, const char *what);
/* Notes that the name from `start` to here is that of an argument or a result. */
void mention(struct parser *parser, const char *start, bool is_result);
/* Zeroed; NULL on a fault. */
void *take(struct parser *parser, size_t bytes);
/* What was read since `from`, without the space around it. */
const char *text_since(struct parser *parser, const char *from);

/* Skips space, and gives the place of the next token. */
const char *here(struct parser *parser);
/* A token that is a word matches only a whole word. */
bool peek(struct parser *parser, const char *token);
bool accept(struct parser *parser, const char *token);
void expect(struct parser *parser, const char *token);
/* Reads an opening or closing bracket and keeps count of the nesting. */
bool accept_open(struct parser *parser, const char *bracket);
void expect_open(struct parser *parser, const char *bracket);
void expect_close(struct parser *parser, const char *bracket);

/* The length of the name that comes next, or 0. */
size_t peek_name(struct parser *parser);
const char *read_name(struct parser *parser, const char *what);
bool peek_string(struct parser *parser);
const char *read_string(struct parser *parser);
/* Whether a number comes next that no integer can stand for: 0.5, 1e3, inf. */
bool peek_fraction(struct parser *parser);
int64_t read_integer(struct parser *parser);
double read_real(struct parser *parser);

#endif
