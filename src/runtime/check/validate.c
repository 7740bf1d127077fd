/* The order of the checks: single values, dtypes and shapes; requirements; and then contents. */
#include "check/validate.h"

#include <inttypes.h>
#include <string.h>

#include "check/contents.h"
#include "check/convert.h"
#include "check/evaluate.h"
#include "check/explain.h"
#include "check/sizes.h"
#include "schema/module.h"

COLD static int refuse_dtype(struct frame *frame, struct place place, o3l_dtype given)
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

COLD static int refuse_shape(struct frame *frame, struct place place, int rank, const int64_t *axes)
{
    const struct rule *rule = &place.parameter->rule;
    struct text text = LOCAL_TEXT(MESSAGE_BYTES);
    text_add_shape(&text, rank, axes);
    const struct shape *shapes = shapes_of(frame, rule);
    for (const struct shape *shape = shapes; shape; shape = shape->alternative)
        text_add(&text, "%s%s", shape == shapes ? "; expected " : " or ", shape->text);
    text_add(&text, "%s", rule->may_be_absent ? " or [0]" : "");
    explain_shape(&text, frame, shapes);
    suggest_reshape(&text, frame, place.parameter, rank, axes);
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

/* A list with no rows cannot tell its other axes, so it waits for the sizes of the others. */
static inline bool is_empty_list(const struct rule *rule, const o3l_value *value)
{
    return rule->has_rows && value->kind == O3L_KIND_ARRAY && !value->array->size &&
           value->array->rank == 1 && !rule->may_be_absent;
}

static int check_array(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    const o3l_array *array = value->array;
    if (rule->may_be_absent && array->rank == 1 && !array->size) {
        *value = (o3l_value){0};
        return O3L_OK;
    }
    o3l_dtype dtype = promoted(rule, array);
    if (!dtype)
        return refuse_dtype(frame, place, array->dtype);
    if (rule->may_be_absent && array->rank == 1 && array->shape[0] < 0)
        *value = (o3l_value){.kind = O3L_UNKNOWN};
    if (rule->type_variable == NOWHERE || rule->role == ROLE_SETTING)
        return O3L_OK;
    return widen_variable(frame, place, dtype);
}

/* Most rules for a number are like `k: >= 1`, and the general scan would be much of a tiny call. */
static inline bool is_plainly_valid(const struct rule *rule, const o3l_value *value)
{
    const struct expr *low = rule->low.expr;
    if (!low || low->operation != EXPR_NUMBER || rule->high.expr)
        return false;
    if (value->kind == O3L_KIND_INT)
        return rule->low.open ? value->integer > low->number : value->integer >= low->number;
    return value->kind == O3L_KIND_FLOAT && value->real > (double)low->number && !rule->finite;
}

static inline int check_contents(struct frame *frame, struct place place, const o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    int64_t skipped;
    if (!rule->has_content_checks || is_plainly_valid(rule, value) ||
        (rule->unless.expr && evaluate(frame, rule->unless.expr, &skipped) && skipped))
        return O3L_OK;
    return rule->splits ? check_splits(frame, place, value->array)
                        : check_limits(frame, place, value);
}

static inline int check_alone(struct frame *frame, struct place place, o3l_value *value)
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

/* Whether the run will know its value, though a call that is only bound may not. */
static bool will_be_known(const struct frame *frame, const struct expr *expr)
{
    if (!expr)
        return true;
    if (expr->operation == EXPR_SIZE)
        return size_so_far(frame, (int)expr->number) != NULL;
    if (expr->operation == EXPR_ARGUMENT || expr->operation == EXPR_ITEM)
        return value_of(frame, expr)->kind != O3L_KIND_NONE;
    return will_be_known(frame, expr->left) && will_be_known(frame, expr->right);
}

/* None for row splits stands for one row that holds everything. */
static int make_one_row(struct frame *frame, struct place place, o3l_value *value)
{
    static const int64_t two = 2;
    const struct rule *rule = &place.parameter->rule;
    int64_t total = 0;
    if (!evaluate(frame, rule->total.expr, &total) &&
        !(frame->symbols && will_be_known(frame, rule->total.expr)))
        return O3L_OK;
    o3l_array *array = frame_take(frame, sizeof *array);
    int64_t *splits = frame_take(frame, 2 * sizeof *splits);
    if (!array || !splits)
        return O3L_NO_MEMORY;
    splits[0] = 0;
    splits[1] = total;
    *array = (o3l_array){splits, &two, NULL, 2, 1, O3L_I64, O3L_DEVICE_CPU, 0};
    *value = (o3l_value){.kind = O3L_KIND_ARRAY, .array = array};
    if (match_shape(frame, place.parameter, rule->shape, 1, &two))
        return O3L_OK;
    struct text sizes = LOCAL_TEXT(400);
    explain_shape(&sizes, frame, rule->shape);
    return refuse(frame, place, "is None, which is one item: an invalid shape for %s%s",
                  rule->shape->text, sizes.data);
}

static inline int check_shape(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    if (!has_value(value) || !rule->shape)
        return O3L_OK;
    const struct handle *handle = value->kind == O3L_KIND_HANDLE ? value->handle : NULL;
    int rank = handle ? handle->rank : value->array->rank;
    const int64_t *axes = handle ? handle->shape : value->array->shape;
    return match_shape(frame, place.parameter, shapes_of(frame, rule), rank, axes)
               ? O3L_OK
               : refuse_shape(frame, place, rank, axes);
}

static inline int prepare(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    o3l_dtype shared = rule->type_variable == NOWHERE ? 0 : frame->types[rule->type_variable];
    switch (value->kind) {
    case O3L_KIND_ARRAY: {
        o3l_array *array = (o3l_array *)value->array;
        o3l_dtype dtype = shared ? shared : promoted(rule, array);
        if ((array->strides || !is_usable_as(array, dtype)) &&
            convert_array(frame, place, array, dtype) != O3L_OK)
            return O3L_FAILED;
        return check_contents(frame, place, value);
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

static inline int check_early(struct frame *frame, struct place place, o3l_value *value)
{
    if (is_empty_list(&place.parameter->rule, value)) {
        frame->has_empty_lists = true;
        return O3L_OK;
    }
    int status = check_alone(frame, place, value);
    return status != O3L_OK || place.parameter->rule.checked_late
               ? status
               : check_shape(frame, place, value);
}

COLD static int check_empty_list(struct frame *frame, struct place place, o3l_value *value)
{
    const struct rule *rule = &place.parameter->rule;
    o3l_array *array = (o3l_array *)value->array;
    if (!is_empty_list(rule, value))
        return O3L_OK;
    if (match_shape(frame, place.parameter, shapes_of(frame, rule), 1, array->shape))
        return check_array(frame, place, value);
    if (!reshape_empty_list(frame, place.parameter, array))
        return refuse_shape(frame, place, 1, array->shape);
    /* Nor can it tell its dtype: float64 is only NumPy's guess, and must not widen the others. */
    return array->dtype == O3L_F64 ? O3L_OK : check_array(frame, place, value);
}

static int check_late(struct frame *frame, struct place place, o3l_value *value)
{
    const struct parameter *argument = place.parameter;
    if (value->kind == O3L_KIND_NONE && argument->rule.splits == SPLITS_OF && !argument->is_list)
        return make_one_row(frame, place, value);
    return argument->rule.checked_late ? check_shape(frame, place, value) : O3L_OK;
}

typedef int item_check(struct frame *frame, struct place place, o3l_value *value);

static int for_each_in_list(struct frame *frame, const struct parameter *argument,
                            const o3l_value *list, item_check *check)
{
    if (argument->list_length && list->length != argument->list_length)
        return refuse(frame, (struct place){argument, NOWHERE},
                      "must have %" PRId64 " items, got %" PRId64, argument->list_length,
                      list->length);
    for (frame->item = 0; frame->item < list->length; frame->item++)
        if (check(frame, (struct place){argument, frame->item}, frame_item(list, frame->item)))
            return O3L_FAILED;
    return O3L_OK;
}

static inline int for_each_item(struct frame *frame, item_check *check)
{
    const struct parameter *argument = frame->schema->arguments;
    for (o3l_value *value = frame->args, *end = value + frame->schema->argument_count; value < end;
         value++, argument++)
        if (value->kind == O3L_KIND_LIST ? for_each_in_list(frame, argument, value, check)
                                         : check(frame, (struct place){argument, 0}, value))
            return O3L_FAILED;
    return O3L_OK;
}

/* How often a requirement is evaluated: once for each item of the longest list that it names. */
static int64_t longest_list(const struct frame *frame, uint64_t lists)
{
    int64_t longest = 1;
    for (; lists; lists &= lists - 1) {
        int64_t length = frame->args[__builtin_ctzll(lists)].length;
        longest = length > longest ? length : longest;
    }
    return longest;
}

COLD static int refuse_requirement(struct frame *frame, const struct formula *formula)
{
    struct text values = LOCAL_TEXT(600);
    explain_expression(&values, frame, formula->expr);
    return frame_fail(frame, O3L_BAD_VALUE, "invalid shape or setting: requires %s%s",
                      formula->text, values.data);
}

static int check_requirements(struct frame *frame)
{
    for (const struct requirement *each = frame->schema->requirements; each; each = each->next) {
        int64_t holds, count = longest_list(frame, each->lists);
        for (frame->item = 0; frame->item < count; frame->item++)
            if (evaluate(frame, each->formula.expr, &holds) && !holds)
                return refuse_requirement(frame, &each->formula);
    }
    return O3L_OK;
}

/* The first clause that applies. Its condition sees the choices, but no sizes yet. */
static int apply_promotions(struct frame *frame, struct place place, o3l_value *value)
{
    if (value->kind != O3L_KIND_ARRAY)
        return O3L_OK;
    for (const struct promotion *each = frame->schema->promotions; each; each = each->next) {
        int64_t holds = 1;
        if (&frame->schema->arguments[each->argument] == place.parameter &&
            dtype_bit(value->array->dtype) & each->from &&
            (!each->condition.expr || evaluate(frame, each->condition.expr, &holds)) && holds)
            return convert_array(frame, place, (o3l_array *)value->array, each->to);
    }
    return O3L_OK;
}

static int check_if_str(struct frame *frame, struct place place, o3l_value *value)
{
    return value->kind == O3L_KIND_STR ? check_choice(frame, place, value) : O3L_OK;
}

/* False for nearly every call, which then skips two passes over its arguments. */
static bool may_promote(const struct frame *frame)
{
    for (const struct promotion *each = frame->schema->promotions; each; each = each->next) {
        const o3l_value *value = &frame->args[each->argument];
        if (value->kind != O3L_KIND_ARRAY || dtype_bit(value->array->dtype) & each->from)
            return true;
    }
    return false;
}

int validate_types(struct frame *frame)
{
    if (may_promote(frame) &&
        (for_each_item(frame, check_if_str) || for_each_item(frame, apply_promotions)))
        return O3L_FAILED;
    if (for_each_item(frame, check_early) ||
        (frame->has_empty_lists && for_each_item(frame, check_empty_list)) ||
        (frame->schema->has_late_checks && for_each_item(frame, check_late)))
        return O3L_FAILED;
    for (int i = 0; i < frame->schema->type_count; i++)
        if (!frame->types[i])
            frame->types[i] = dtype_widest(frame->schema->types[i].dtypes);
    return check_requirements(frame);
}

int validate_arguments(struct frame *frame)
{
    return validate_types(frame) ? O3L_FAILED : for_each_item(frame, prepare);
}
