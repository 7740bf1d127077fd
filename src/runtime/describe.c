/* A schema as JSON. open3dlike/schema.py names and explains the fields. */
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "schema.h"

static void add_string(struct text *json, const char *string)
{
    if (!string) {
        text_add(json, "null");
        return;
    }
    text_add(json, "\"");
    while (*string) {
        int plain = 0;
        while ((unsigned char)string[plain] >= ' ' && !strchr("\"\\", string[plain]))
            plain++;
        text_add(json, "%.*s", plain, string);
        string += plain;
        if (*string)
            text_add(json, "\\u%04x", (unsigned char)*string++);
    }
    text_add(json, "\"");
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
    for (int i = 0; i < DTYPE_COUNT && set != ALL_DTYPES; i++)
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
    static const char *const sources[] = {"argument", "result", "size", "gradient"};
    text_add(json, "\"gradients\":[");
    for (const struct gradient *gradient = op->gradients; gradient; gradient = gradient->next) {
        text_add(json, "{\"argument\":\"%s\",\"op\":\"%s\",\"inputs\":[", gradient->argument,
                 gradient->op);
        for (const struct gradient_input *input = gradient->inputs; input; input = input->next)
            text_add(json, "{\"parameter\":\"%s\",\"source\":\"%s\",\"name\":\"%s\"}%s",
                     input->parameter, sources[input->source], input->name, input->next ? "," : "");
        text_add(json, "]}%s", gradient->next ? "," : "");
    }
    text_add(json, "]");
}

static void add_schema(struct text *json, const o3l_schema *op)
{
    text_add(json, "{");
    add_field(json, "name", op->name);
    add_field(json, "namespace", op->name_space);
    add_field(json, "signature", op->op->signature);
    add_field(json, "contract", op->op->contract ? op->op->contract : "");
    add_field(json, "doc", op->description);
    add_field(json, "example", op->example);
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

char *o3l_describe(const o3l_schema *op)
{
    struct text measured = {0};
    add_schema(&measured, op);
    struct text json = {.data = malloc(measured.length + 1), .capacity = measured.length + 1};
    if (json.data)
        add_schema(&json, op);
    else
        error_set(O3L_NO_MEMORY, "out of memory");
    return json.data;
}
