/* A parsed declaration. docs/writing-ops.md gives the language. */
#ifndef SCHEMA_H
#define SCHEMA_H

#include <open3dlike/runtime.h>
#include <stdbool.h>

#include "base/arena.h"
#include "base/dtype.h"

enum {
    MAX_ARGUMENTS = 64,
    MAX_RESULTS = 32,
    MAX_SIZES = 32,
    MAX_TYPE_VARIABLES = 8,
    MAX_TEXT_BYTES = 1 << 16,
    MAX_NESTING = 32,
    MAX_TERMS = 256,
    NOWHERE = -1
};

enum operation {
    EXPR_NUMBER,
    EXPR_REAL,
    EXPR_SIZE,
    EXPR_ARGUMENT, /* of a list: each item in turn */
    EXPR_ITEM,     /* item `index` of a list */
    EXPR_LENGTH,
    EXPR_GIVEN,
    EXPR_IS_CHOICE, /* a str argument is its choice `index` */
    EXPR_NOT,
    EXPR_OR,
    EXPR_AND,
    EXPR_EQUAL,
    EXPR_UNEQUAL,
    EXPR_LESS,
    EXPR_AT_MOST,
    EXPR_GREATER,
    EXPR_AT_LEAST,
    EXPR_ADD,
    EXPR_SUBTRACT,
    EXPR_MULTIPLY,
    EXPR_DIVIDE,
    EXPR_MODULO,
    EXPR_MIN,
    EXPR_MAX
};

struct expr {
    enum operation operation;
    bool is_real; /* its value is a float */
    int index;
    int64_t number; /* the number itself, or the place of the size or argument */
    double real;
    const char *name, *choice;
    const struct expr *left, *right;
};

/* An expression and how its author wrote it. */
struct formula {
    const struct expr *expr;
    const char *text;
};

struct axis {
    const struct expr *length; /* NULL for any length, and for a group */
    const char *text;          /* of the length */
    int size;                  /* if the length is a size plus `offset`, which it then can bind */
    int64_t offset;
    bool starred; /* only the run decides it */
};

struct shape {
    const struct shape *alternative;
    const char *text;
    int count;
    bool has_formulas; /* axes that are neither a number nor a size plus a number */
    int group;         /* the place of the `...`, whose `size` is the product of its axes */
    struct axis axes[];
};

struct bound {
    const char *text; /* NULL if there is no bound */
    const struct expr *expr;
    bool open;
};

enum splits { NOT_SPLITS, SPLITS_OF, SPLITS_WITHIN };

/* The contract of one argument or result. For a list it holds for each item. */
struct rule {
    const char *text;
    dtype_set dtypes;
    int type_variable, dtype_argument;
    enum role role;
    const struct shape *shape; /* NULL for any shape */
    struct formula condition;  /* `shape` if this holds, else `otherwise` */
    const struct shape *otherwise;
    bool may_be_absent; /* shape [0] means None */
    bool has_rows;      /* some shape has several axes */
    bool checked_late;  /* the shape needs the sizes that other arguments bind */
    bool has_content_checks;
    bool finite;
    struct bound low, high;
    enum splits splits;
    struct formula total; /* what the splits end at; without splits, what the values sum to */
    struct formula unless;
    int choice_count;
    const char **choices;
};

struct parameter {
    const char *name, *type_text, *handle_tag, *doc;
    int kind; /* of the value, or of each item of a list */
    bool optional, is_list, optional_items, keyword_only;
    int64_t list_length;            /* 0 for any */
    const o3l_value *default_value; /* NULL if required */
    struct rule rule;
    uint64_t constant_in; /* of a result: one bit for each argument by which its derivative is 0 */
    o3l_parameter for_hosts;
};

struct size_variable {
    const char *name;
    bool is_group, from_arguments, from_results;
};

struct type_variable {
    const char *name;
    dtype_set dtypes;
};

struct requirement {
    const struct requirement *next;
    struct formula formula;
    uint64_t lists; /* one bit for each argument whose items it holds for */
};

/* A size that only the run decides is at most `limit`, if the condition holds. */
struct size_bound {
    const struct size_bound *next;
    int size;
    struct formula limit, condition;
};

/* An argument that is given in one of `from` becomes `to`, before its rule applies. */
struct promotion {
    const struct promotion *next;
    int argument;
    dtype_set from;
    o3l_dtype to;
    struct formula condition;
};

enum source { FROM_ARGUMENT, FROM_RESULT, FROM_SIZE, FROM_GRADIENT, FROM_CHOICE };

struct gradient_input {
    const struct gradient_input *next;
    const char *parameter, *name;
    enum source source;
};

struct gradient {
    const struct gradient *next;
    const char *argument, *op;
    const struct gradient_input *inputs;
    int result, result_count; /* its place among the arguments of its clause, and their number */
};

/* Where a clause names an argument or a result, so that an overlay can rename it. */
struct mention {
    const struct mention *next;
    const char *start, *end;
    bool is_result;
};

struct clause {
    const struct clause *next;
    const char *keyword; /* "" for a rule or a type variable */
    const char *start, *end;
    const struct mention *mentions;
};

struct o3l_schema {
    const o3l_op *op;
    const o3l_module *module;
    const char *name_space, *name, *family, *description, *see_also, *example;
    int argument_count, result_count, size_count, type_count;
    struct parameter *arguments, *results;
    struct size_variable sizes[MAX_SIZES];
    struct type_variable types[MAX_TYPE_VARIABLES];
    const struct requirement *requirements;
    const struct size_bound *bounds;
    const struct gradient *gradients;
    const struct promotion *promotions;
    const struct clause *clauses;
    uint64_t linear, reduces; /* one bit for each argument */
    bool internal, linear_time, list_result;
    bool has_late_checks;
};

/* The place of that name, or NOWHERE. */
int find_parameter(const struct parameter *parameters, int count, const char *name);
/* As the signature spells it. */
const char *kind_name(int kind);

#endif
