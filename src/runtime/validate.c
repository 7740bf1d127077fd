/* The order of the checks: single values, dtypes, all shapes, requirements, and then contents. */
#include "validate.h"

#include <inttypes.h>
#include <string.h>

#include "module.h"

void text_add_place(struct text *text, struct place place)
{
    text_add(text, "%s", place.parameter->name);
    if (place.parameter->is_list && place.item != NOWHERE)
        text_add(text, "[%" PRId64 "]", place.item);
}

int refuse(struct frame *frame, struct place place, const char *format, ...)
{
    struct text text = LOCAL_TEXT(MESSAGE_BYTES);
    text_add_place(&text, place);
    text_add(&text, " ");
    va_list values;
    va_start(values, format);
    text_add_list(&text, format, values);
    va_end(values);
    return frame_fail(frame, O3L_BAD_VALUE, "%s", text.data);
}

static int refuse_dtype(struct frame *frame, struct place place, o3l_dtype given)
{
    const struct rule *rule = &place.parameter->rule;
    struct text allowed = LOCAL_TEXT(200);
    text_add_dtypes(&allowed, rule->dtypes);
    if (place.parameter->kind == O3L_KIND_DTYPE)
        return refuse(frame, place, "must be %s, got %s", allowed.data, dtype_name(given));
    return refuse(frame, place, "must have %s%s, got %s",
                  rule->role == ROLE_INDEX ? "an integer dtype" : "a dtype that widens to ",
                  rule->role == ROLE_INDEX ? "" : allowed.data, dtype_name(given));
}

static int refuse_shape(struct frame *frame, struct place place, int rank, const int64_t *axes)
{
    const struct rule *rule = &place.parameter->rule;
    struct text text = LOCAL_TEXT(MESSAGE_BYTES);
    text_add_shape(&text, rank, axes);
    for (const struct shape *shape = rule->shape; shape; shape = shape->alternative)
        text_add(&text, "%s%s", shape == rule->shape ? "; expected " : " or ", shape->text);
    text_add(&text, "%s", rule->may_be_absent ? " or [0]" : "");
    explain_shape(&text, frame, rule->shape);
    return refuse(frame, place, "has invalid shape %s", text.data);
}

static int check_choice(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    if (strlen(value->text) != (size_t)value->length)
        return refuse(frame, place, "must not contain a null character");
    if (!rule->choice_count)
        return O3L_OK;
    for (value->choice = 0; value->choice < rule->choice_count; value->choice++)
        if (strcmp(rule->choices[value->choice], value->text) == 0)
            return O3L_OK;
    struct text choices = LOCAL_TEXT(600);
    for (int i = 0; i < rule->choice_count; i++)
        text_add(&choices, "%s'%s'", i ? ", " : "", rule->choices[i]);
    return refuse(frame, place, "must be one of %s, got '%.100s'", choices.data, value->text);
}

static int widen_variable(struct frame *frame, struct place place, o3l_dtype dtype)
{
    const struct rule *rule = &place.parameter->rule;
    o3l_dtype *variable = &frame->types[rule->type_variable];
    *variable = *variable ? dtype_join(*variable, dtype, rule->dtypes) : dtype;
    return *variable ? O3L_OK : refuse_dtype(frame, place, dtype);
}

static int check_handle(struct frame *frame, struct place place, const struct handle *handle)
{
    const struct parameter *parameter = place.parameter;
    bool ours = handle->library == frame->schema->module->library;
    if (!ours || strcmp(handle->tag, parameter->handle_tag) != 0)
        return frame_fail(frame, O3L_BAD_TYPE, "%s must be Handle(%s), got Handle(%s)%s",
                          parameter->name, parameter->handle_tag, handle->tag,
                          ours ? "" : " of another library");
    if (parameter->rule.type_variable == NOWHERE)
        return O3L_OK;
    return dtype_bit(handle->dtype) & parameter->rule.dtypes
               ? widen_variable(frame, place, handle->dtype)
               : refuse_dtype(frame, place, handle->dtype);
}

/* What this array would become by itself, or 0. */
static o3l_dtype promoted(const struct rule *rule, const o3l_array *array)
{
    o3l_dtype dtype = dtype_promote(array->dtype, rule->dtypes, rule->role);
    /* An empty Python list arrives as float64. */
    if (!dtype && !array->size && array->dtype == O3L_F64)
        return dtype_widest(rule->dtypes);
    return dtype;
}

static int check_array(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    o3l_array *array = (o3l_array *)value->array;
    if (array->device_type != O3L_DEVICE_CPU)
        return refuse(frame, place, "must be on the CPU, got device type %d", array->device_type);
    if (array->rank < 0 || array->rank > O3L_MAX_RANK)
        return refuse(frame, place, "has invalid shape: %d axes, and the limit is %d", array->rank,
                      O3L_MAX_RANK);
    if (!count_elements(array))
        return refuse(frame, place, "has invalid shape: an axis is negative or too long");
    if (rule->may_be_absent && array->rank == 1 && !array->size) {
        *value = (o3l_value){0};
        return O3L_OK;
    }
    if (array->size && !array->data)
        return refuse(frame, place, "has no data");
    o3l_dtype dtype = promoted(rule, array);
    if (!dtype)
        return refuse_dtype(frame, place, array->dtype);
    if (rule->type_variable == NOWHERE || rule->role == ROLE_SETTING)
        return O3L_OK;
    return widen_variable(frame, place, dtype);
}

static int check_alone(struct frame *frame, struct place place, o3l_value *value)
{
    switch (value->kind) {
    case O3L_KIND_ARRAY:
        return check_array(frame, place, value);
    case O3L_KIND_INT:
    case O3L_KIND_FLOAT:
        return check_contents(frame, place, value);
    case O3L_KIND_STR:
        return check_choice(frame, place, value);
    case O3L_KIND_DTYPE:
        return dtype_bit(value->dtype) & place.parameter->rule.dtypes
                   ? O3L_OK
                   : refuse_dtype(frame, place, value->dtype);
    case O3L_KIND_HANDLE:
        return check_handle(frame, place, value->handle);
    default:
        return O3L_OK;
    }
}

/* None for row splits stands for one row that holds everything. */
static int make_one_row(struct frame *frame, const struct rule *rule, o3l_value *value)
{
    static const int64_t two = 2;
    int64_t total;
    if (!evaluate(frame, rule->total.expr, &total))
        return O3L_OK;
    o3l_array *array = frame_take(frame, sizeof *array);
    int64_t *splits = frame_take(frame, 2 * sizeof *splits);
    if (!array || !splits)
        return O3L_NO_MEMORY;
    splits[0] = 0;
    splits[1] = total;
    *array = (o3l_array){splits, &two, NULL, 2, 1, O3L_I64, O3L_DEVICE_CPU, 0};
    *value = (o3l_value){.kind = O3L_KIND_ARRAY, .array = array};
    return O3L_OK;
}

static int check_shape(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    bool one_row = value->kind == O3L_KIND_NONE && rule->splits == SPLITS_OF &&
                   !place.parameter->is_list;
    if (one_row && make_one_row(frame, rule, value) != O3L_OK)
        return O3L_NO_MEMORY;
    if (value->kind == O3L_KIND_NONE || !rule->shape)
        return O3L_OK;
    const struct handle *handle = value->kind == O3L_KIND_HANDLE ? value->handle : NULL;
    int rank = handle ? handle->rank : value->array->rank;
    const int64_t *axes = handle ? handle->shape : value->array->shape;
    if (match_shape(frame, place.parameter, rule->shape, rank, axes))
        return O3L_OK;
    if (!one_row)
        return refuse_shape(frame, place, rank, axes);
    struct text sizes = LOCAL_TEXT(400);
    explain_shape(&sizes, frame, rule->shape);
    return refuse(frame, place, "is None, which is one item: an invalid shape for %s%s",
                  rule->shape->text, sizes.data);
}

static int prepare(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    o3l_dtype shared = rule->type_variable == NOWHERE ? 0 : frame->types[rule->type_variable];
    switch (value->kind) {
    case O3L_KIND_ARRAY: {
        o3l_array *array = (o3l_array *)value->array;
        int status = convert_array(frame, place, array, shared ? shared : promoted(rule, array));
        return status != O3L_OK ? status : check_contents(frame, place, value);
    }
    case O3L_KIND_FLOAT:
        if (shared == O3L_F32)
            value->real = (float)value->real;
        return check_contents(frame, place, value);
    case O3L_KIND_INT: /* Again, now that the sizes in its limits are known. */
        return check_contents(frame, place, value);
    case O3L_KIND_HANDLE: {
        const struct handle *handle = value->handle;
        value->handle = handle->state;
        return !shared || shared == handle->dtype
                   ? O3L_OK
                   : refuse(frame, place, "holds %s, but the other arguments make %s",
                            dtype_name(handle->dtype), dtype_name(shared));
    }
    default:
        return O3L_OK;
    }
}

enum which { ALL, EARLY, LATE };

static inline int for_each_item(struct frame *frame, enum which which,
                                int (*check)(struct frame *, struct place, o3l_value *))
{
    for (int i = 0; i < frame->schema->argument_count; i++) {
        const struct parameter *argument = &frame->schema->arguments[i];
        if (which != ALL && argument->rule.checked_late != (which == LATE))
            continue;
        for (int64_t item = 0; item < frame_item_count(&frame->args[i]); item++)
            if (check(frame, (struct place){argument, item}, frame_item(&frame->args[i], item)))
                return O3L_FAILED;
    }
    return O3L_OK;
}

static int check_list_lengths(struct frame *frame)
{
    for (int i = 0; i < frame->schema->argument_count; i++) {
        const struct parameter *argument = &frame->schema->arguments[i];
        const o3l_value *list = &frame->args[i];
        if (list->kind == O3L_KIND_LIST && argument->list_length &&
            list->length != argument->list_length)
            return refuse(frame, (struct place){argument, NOWHERE},
                          "must have %" PRId64 " items, got %" PRId64, argument->list_length,
                          list->length);
    }
    return O3L_OK;
}

static int check_requirements(struct frame *frame)
{
    for (const struct requirement *each = frame->schema->requirements; each; each = each->next) {
        int64_t holds;
        if (evaluate(frame, each->formula.expr, &holds) && !holds) {
            struct text values = LOCAL_TEXT(600);
            explain_expression(&values, frame, each->formula.expr);
            return frame_fail(frame, O3L_BAD_VALUE, "invalid shape or setting: requires %s%s",
                              each->formula.text, values.data);
        }
    }
    return O3L_OK;
}

int validate_arguments(struct frame *frame)
{
    if (check_list_lengths(frame) || for_each_item(frame, ALL, check_alone) ||
        for_each_item(frame, EARLY, check_shape) || for_each_item(frame, LATE, check_shape) ||
        check_requirements(frame))
        return O3L_FAILED;
    for (int i = 0; i < frame->schema->type_count; i++)
        if (!frame->types[i])
            frame->types[i] = dtype_widest(frame->schema->types[i].dtypes);
    return for_each_item(frame, ALL, prepare);
}
