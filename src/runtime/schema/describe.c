/* A schema as JSON. open3dlike/schema.py names and explains the fields. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "schema/describe.h"
#include "schema/parse.h"

static void add_span(struct text *json, const char *start, const char *end)
{
    text_add(json, "\"");
    while (start < end) {
        int plain = 0;
        while (start + plain < end && (unsigned char)start[plain] >= ' ' &&
               !strchr("\"\\", start[plain]))
            plain++;
        text_add(json, "%.*s", plain, start);
        start += plain;
        if (start < end)
            text_add(json, "\\u%04x", (unsigned char)*start++);
    }
    text_add(json, "\"");
}

static void add_string(struct text *json, const char *string)
{
    if (string)
        add_span(json, string, string + strlen(string));
    else
        text_add(json, "null");
}

static void add_field(struct text *json, const char *key, const char *string)
{
    text_add(json, "\"%s\":", key);
    add_string(json, string);
    text_add(json, ",");
}

static void add_flag(struct text *json, const char *key, bool flag)
{
    text_add(json, "\"%s\":%s,", key, flag ? "true" : "false");
}

static void add_real(struct text *json, double real)
{
    struct text digits = LOCAL_TEXT(32);
    text_add_real(&digits, real);
    if (isinf(real)) /* JSON has no word for it. */
        text_add(json, "%s1e999", real < 0 ? "-" : "");
    else
        text_add(json, "%s%s", digits.data, strpbrk(digits.data, ".e") ? "" : ".0");
}

static void add_value(struct text *json, const o3l_value *value)
{
    switch (value ? value->kind : O3L_KIND_NONE) {
    case O3L_KIND_ARRAY:
        if (value->array->dtype == O3L_F64)
            add_real(json, *(const double *)value->array->data);
        else
            text_add(json, "%" PRId64, *(const int64_t *)value->array->data);
        break;
    case O3L_KIND_INT:
        text_add(json, "%" PRId64, value->integer);
        break;
    case O3L_KIND_FLOAT:
        add_real(json, value->real);
        break;
    case O3L_KIND_BOOL:
        text_add(json, value->integer ? "true" : "false");
        break;
    case O3L_KIND_STR:
        add_string(json, value->text);
        break;
    case O3L_KIND_DTYPE:
        add_string(json, dtype_name(value->dtype));
        break;
    case O3L_KIND_LIST:
        text_add(json, "[");
        for (int64_t i = 0; i < value->length; i++) {
            text_add(json, "%s", i ? "," : "");
            add_value(json, value->items[i]);
        }
        text_add(json, "]");
        break;
    default:
        text_add(json, "null");
    }
}

static void add_dtypes(struct text *json, dtype_set set)
{
    const char *separator = "";
    text_add(json, "[");
    for (int i = 0; i < DTYPE_COUNT && set != ANY_DTYPE; i++)
        if (set >> i & 1) {
            text_add(json, "%s\"%s\"", separator, dtype_name(dtype_at(i)));
            separator = ",";
        }
    text_add(json, "]");
}

static void add_bound(struct text *json, const char *key, const struct bound *bound)
{
    if (!bound->text) {
        add_field(json, key, NULL);
        return;
    }
    text_add(json, "\"%s\":{", key);
    add_field(json, "value", bound->text);
    text_add(json, "\"included\":%s},", bound->open ? "false" : "true");
}

static void add_rule(struct text *json, const o3l_schema *op, const struct parameter *parameter)
{
    static const char *const roles[] = {"data", "setting", "index"};
    static const char *const splits[] = {NULL, "of", "within"};
    const struct rule *rule = &parameter->rule;
    add_field(json, "rule", rule->text ? rule->text : "");
    add_field(json, "dtype_from",
              rule->type_variable != NOWHERE    ? op->types[rule->type_variable].name
              : rule->dtype_argument != NOWHERE ? op->arguments[rule->dtype_argument].name
                                                : NULL);
    add_field(json, "role", parameter->kind == O3L_KIND_ARRAY ? roles[rule->role] : NULL);
    add_field(json, "condition", rule->condition.text);
    add_flag(json, "may_be_absent", rule->may_be_absent);
    add_flag(json, "finite", rule->finite);
    add_bound(json, "low", &rule->low);
    add_bound(json, "high", &rule->high);
    add_field(json, "splits", splits[rule->splits]);
    add_field(json, "total", rule->total.text);
    add_field(json, "unless", rule->unless.text);
    text_add(json, "\"dtypes\":");
    add_dtypes(json, rule->dtypes);
    text_add(json, ",\"shapes\":[");
    for (const struct shape *shape = rule->shape; shape; shape = shape->alternative) {
        add_string(json, shape->text);
        text_add(json, "%s", shape->alternative || rule->otherwise ? "," : "");
    }
    if (rule->otherwise)
        add_string(json, rule->otherwise->text);
    text_add(json, "],\"choices\":[");
    for (int i = 0; i < rule->choice_count; i++) {
        text_add(json, "%s", i ? "," : "");
        add_string(json, rule->choices[i]);
    }
    text_add(json, "]");
}

static void add_parameters(struct text *json, const o3l_schema *op, const char *key,
                           const struct parameter *parameters, int count)
{
    text_add(json, "\"%s\":[", key);
    for (int i = 0; i < count; i++) {
        const struct parameter *parameter = &parameters[i];
        text_add(json, "%s{", i ? "," : "");
        add_field(json, "name", parameter->name);
        add_field(json, "type", parameter->type_text);
        add_field(json, "kind", kind_name(parameter->kind));
        add_field(json, "handle_tag", parameter->handle_tag);
        add_field(json, "doc", parameter->doc);
        add_flag(json, "optional", parameter->optional);
        add_flag(json, "is_list", parameter->is_list);
        add_flag(json, "optional_items", parameter->optional_items);
        add_flag(json, "keyword_only", parameter->keyword_only);
        add_flag(json, "has_default", parameter->default_value != NULL);
        text_add(json, "\"list_length\":%" PRId64 ",\"default\":", parameter->list_length);
        add_value(json, parameter->default_value);
        text_add(json, ",");
        add_rule(json, op, parameter);
        text_add(json, "}");
    }
    text_add(json, "],");
}

static void add_gradients(struct text *json, const o3l_schema *op)
{
    static const char *const sources[] = {"argument", "result", "size", "gradient", "choice"};
    text_add(json, "\"gradients\":[");
    for (const struct gradient *gradient = op->gradients; gradient; gradient = gradient->next) {
        text_add(json, "{\"argument\":\"%s\",\"op\":\"%s\",\"result\":%d,\"inputs\":[",
                 gradient->argument, gradient->op, gradient->result);
        for (const struct gradient_input *input = gradient->inputs; input; input = input->next) {
            text_add(json, "{");
            add_field(json, "name", input->name);
            text_add(json, "\"parameter\":\"%s\",\"source\":\"%s\"}%s", input->parameter,
                     sources[input->source], input->next ? "," : "");
        }
        text_add(json, "]}%s", gradient->next ? "," : "");
    }
    text_add(json, "]");
}

static void add_promotions(struct text *json, const o3l_schema *op)
{
    text_add(json, "\"promotions\":[");
    for (const struct promotion *each = op->promotions; each; each = each->next) {
        text_add(json, "{");
        add_field(json, "argument", op->arguments[each->argument].name);
        add_field(json, "to", dtype_name(each->to));
        add_field(json, "condition", each->condition.text);
        text_add(json, "\"dtypes\":");
        add_dtypes(json, each->from);
        text_add(json, "}%s", each->next ? "," : "");
    }
    text_add(json, "],");
}

static void add_size_bounds(struct text *json, const o3l_schema *op)
{
    text_add(json, "\"bounds\":[");
    for (const struct size_bound *each = op->bounds; each; each = each->next) {
        text_add(json, "{");
        add_field(json, "limit", each->limit.text);
        add_field(json, "condition", each->condition.text);
        text_add(json, "\"size\":\"%s\"}%s", op->sizes[each->size].name, each->next ? "," : "");
    }
    text_add(json, "],");
}

static void add_constants(struct text *json, const o3l_schema *op)
{
    const char *comma = "";
    text_add(json, "\"constants\":[");
    for (int i = 0; i < op->result_count; i++)
        for (uint64_t set = op->results[i].constant_in; set; set &= set - 1, comma = ",")
            text_add(json, "%s[\"%s\",\"%s\"]", comma, op->results[i].name,
                     op->arguments[__builtin_ctzll(set)].name);
    text_add(json, "],");
}

static void add_argument_set(struct text *json, const o3l_schema *op, const char *key, uint64_t set)
{
    text_add(json, "\"%s\":[", key);
    for (; set; set &= set - 1)
        text_add(json, "\"%s\"%s", op->arguments[__builtin_ctzll(set)].name,
                 set & (set - 1) ? "," : "");
    text_add(json, "],");
}

/* Each clause is its keyword and its text in parts: ["text" or "argument" or "result", part]. */
static void add_clauses(struct text *json, const o3l_schema *op)
{
    text_add(json, "\"clauses\":[");
    for (const struct clause *clause = op->clauses; clause; clause = clause->next) {
        text_add(json, "{\"keyword\":\"%s\",\"parts\":[[\"text\",", clause->keyword);
        const char *at = clause->start;
        for (const struct mention *each = clause->mentions; each; each = each->next) {
            add_span(json, at, each->start);
            text_add(json, "],[\"%s\",", each->is_result ? "result" : "argument");
            add_span(json, each->start, each->end);
            text_add(json, "],[\"text\",");
            at = each->end;
        }
        add_span(json, at, clause->end);
        text_add(json, "]]}%s", clause->next ? "," : "");
    }
    text_add(json, "],\"sizes\":[");
    for (int i = 0; i < op->size_count; i++)
        text_add(json, "%s\"%s\"", i ? "," : "", op->sizes[i].name);
    text_add(json, "],");
}

static void add_schema(struct text *json, const void *schema)
{
    const o3l_schema *op = schema;
    text_add(json, "{");
    add_field(json, "name", op->name);
    add_field(json, "namespace", op->name_space);
    add_field(json, "signature", op->op->signature);
    add_field(json, "contract", op->op->contract ? op->op->contract : "");
    add_field(json, "doc", op->description);
    add_field(json, "example", op->example);
    add_field(json, "see_also", op->see_also);
    add_field(json, "family", op->family);
    add_argument_set(json, op, "linear", op->linear);
    add_argument_set(json, op, "reduces", op->reduces);
    add_constants(json, op);
    add_promotions(json, op);
    add_size_bounds(json, op);
    add_clauses(json, op);
    add_flag(json, "internal", op->internal);
    add_flag(json, "linear_time", op->linear_time);
    add_flag(json, "list_result", op->list_result);
    add_parameters(json, op, "arguments", op->arguments, op->argument_count);
    add_parameters(json, op, "returns", op->results, op->result_count);
    text_add(json, "\"type_variables\":{");
    for (int i = 0; i < op->type_count; i++) {
        text_add(json, "%s\"%s\":", i ? "," : "", op->types[i].name);
        add_dtypes(json, op->types[i].dtypes);
    }
    text_add(json, "},\"requirements\":[");
    for (const struct requirement *each = op->requirements; each; each = each->next) {
        add_string(json, each->formula.text);
        text_add(json, "%s", each->next ? "," : "");
    }
    text_add(json, "],");
    add_gradients(json, op);
    text_add(json, "}");
}

/* [operator, operand, ...] */
static void add_expression(struct text *json, const struct expr *expr)
{
    static const char *const operators[] = {
        [EXPR_NUMBER] = "number", [EXPR_REAL] = "number",  [EXPR_SIZE] = "name",
        [EXPR_ARGUMENT] = "name", [EXPR_ITEM] = "item",    [EXPR_LENGTH] = "len",
        [EXPR_GIVEN] = "given",   [EXPR_IS_CHOICE] = "is", [EXPR_NOT] = "not",
        [EXPR_OR] = "or",         [EXPR_AND] = "and",      [EXPR_EQUAL] = "==",
        [EXPR_UNEQUAL] = "!=",    [EXPR_LESS] = "<",       [EXPR_AT_MOST] = "<=",
        [EXPR_GREATER] = ">",     [EXPR_AT_LEAST] = ">=",  [EXPR_ADD] = "+",
        [EXPR_SUBTRACT] = "-",    [EXPR_MULTIPLY] = "*",   [EXPR_DIVIDE] = "/",
        [EXPR_MODULO] = "%",      [EXPR_MIN] = "min",      [EXPR_MAX] = "max"};
    text_add(json, "[\"%s\",", operators[expr->operation]);
    if (expr->name)
        add_string(json, expr->name);
    else if (expr->left)
        add_expression(json, expr->left);
    else if (expr->is_real)
        add_real(json, expr->real);
    else
        text_add(json, "%" PRId64, expr->number);
    if (expr->right || expr->choice || expr->operation == EXPR_ITEM)
        text_add(json, ",");
    if (expr->right)
        add_expression(json, expr->right);
    else if (expr->choice)
        add_string(json, expr->choice);
    else if (expr->operation == EXPR_ITEM)
        text_add(json, "%d", expr->index);
    text_add(json, "]");
}

static void add_fragment(struct text *json, const void *parsed)
{
    const struct fragment *fragment = parsed;
    const struct shape *shape = fragment->shape;
    if (!shape) {
        add_expression(json, fragment->expr);
        return;
    }
    text_add(json, "[");
    for (int i = 0; i < shape->count; i++) {
        const struct axis *axis = &shape->axes[i];
        text_add(json, "%s{", i ? "," : "");
        add_field(json, "size",
                  axis->size == NOWHERE ? NULL : fragment->schema.sizes[axis->size].name);
        add_flag(json, "is_group", i == shape->group);
        add_flag(json, "starred", axis->starred);
        text_add(json, "\"offset\":%" PRId64 ",\"length\":", axis->offset);
        if (axis->length)
            add_expression(json, axis->length);
        text_add(json, "%s}", axis->length ? "" : "null");
    }
    text_add(json, "]");
}

/* Writes twice: first only to measure. */
static char *to_json(void (*add)(struct text *json, const void *what), const void *what)
{
    struct text measured = {0};
    add(&measured, what);
    struct text json = {.data = malloc(measured.length + 1), .capacity = measured.length + 1};
    if (json.data)
        add(&json, what);
    else
        error_set(O3L_NO_MEMORY, "out of memory");
    return json.data;
}

char *o3l_describe(const o3l_schema *op)
{
    return to_json(add_schema, op);
}

char *describe_fragment(const char *text)
{
    struct arena memory = {0};
    struct fragment fragment;
    char *json = fragment_parse(&fragment, text, &memory) == O3L_OK
                     ? to_json(add_fragment, &fragment)
                     : NULL;
    arena_free(&memory);
    return json;
}
