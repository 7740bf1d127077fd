/* What an op returns. An op that breaks its own declaration fails with O3L_FAILED. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "call/memory.h"
#include "call/results.h"
#include "check/evaluate.h"
#include "check/predict.h"
#include "check/sizes.h"
#include "schema/module.h"

static const o3l_value none;

static bool is_allowed(const struct parameter *declared, const o3l_value *value)
{
    if (value->kind == O3L_KIND_NONE)
        return declared->is_list ? declared->optional_items : declared->optional;
    if (value->kind == O3L_KIND_LIST)
        return declared->is_list && value->length == 0;
    return value->kind == declared->kind;
}

static struct product *add_product(o3l_call *call, int32_t result, const o3l_value *value, int rank)
{
    struct frame *frame = frame_of(call);
    const o3l_schema *schema = frame->schema;
    struct product *product = NULL;
    if (((struct worker *)call)->in_task)
        frame_fail(frame, O3L_FAILED, "the op made a result inside a task");
    else if (result < 0 || result >= schema->result_count)
        frame_fail(frame, O3L_FAILED, "the op made result %d, but declares %d", result,
                   schema->result_count);
    else if (!is_allowed(&schema->results[result], value))
        frame_fail(frame, O3L_FAILED, "the op gave %s for %s, which it declares as %s",
                   kind_name(value->kind), schema->results[result].name,
                   schema->results[result].type_text);
    else if (frame->status == O3L_OK)
        product = frame_take(frame, sizeof *product + (size_t)rank * sizeof(int64_t));
    if (product) {
        product->value = (o3l_value){.kind = value->kind, .integer = value->integer};
        product->earlier = frame->last_product;
        product->result = result;
        product->owner = NULL;
        frame->last_product = product;
    }
    return product;
}

o3l_array *service_output(o3l_call *call, int32_t result, o3l_dtype dtype, int32_t rank,
                          const int64_t *shape)
{
    struct frame *frame = frame_of(call);
    bool valid = rank >= 0 && rank <= O3L_MAX_RANK && dtype_bit(dtype);
    for (int axis = 0; valid && axis < rank; axis++)
        valid = shape[axis] >= 0;
    if (!valid) {
        frame_fail(frame, O3L_FAILED, "the op asked for an output of an invalid dtype or shape");
        return NULL;
    }
    struct product *product = add_product(call, result, &(o3l_value){.kind = O3L_KIND_ARRAY}, rank);
    if (!product)
        return NULL;
    for (int axis = 0; axis < rank; axis++)
        product->shape[axis] = shape[axis];
    o3l_array *array = &product->array;
    *array = (o3l_array){
        .shape = product->shape, .rank = rank, .dtype = dtype, .device_type = O3L_DEVICE_CPU};
    product->value.array = array;
    if (count_elements(array) && memory_could_hold(call, array->size * o3l_item_bytes(dtype)) &&
        frame->embedder->allocate(frame->context, product)) {
        frame->output_bytes += array->size * o3l_item_bytes(dtype);
        return array;
    }
    struct text text = LOCAL_TEXT(400);
    text_add_shape(&text, rank, shape);
    frame_fail(frame, O3L_NO_MEMORY, "cannot allocate %s, of shape %s and dtype %s",
               frame->schema->results[result].name, text.data, dtype_name(dtype));
    return NULL;
}

int service_shrink(o3l_call *call, o3l_array *output, int64_t rows)
{
    struct frame *frame = frame_of(call);
    struct product *product = frame->last_product;
    while (product && &product->array != output)
        product = product->earlier;
    if (((struct worker *)call)->in_task || !product || output->rank < 1 || rows < 0 ||
        rows > output->shape[0])
        return frame_fail(frame, O3L_FAILED,
                          "the op may only shrink its own outputs, to fewer rows, outside tasks");
    if (rows == output->shape[0])
        return O3L_OK;
    product->shape[0] = rows;
    count_elements(output);
    return frame->embedder->shrink(frame->context, product)
               ? O3L_OK
               : frame_fail(frame, O3L_NO_MEMORY, "out of memory");
}

int service_emit(o3l_call *call, int32_t result, const o3l_value *value)
{
    struct frame *frame = frame_of(call);
    if (value->kind == O3L_KIND_ARRAY || value->kind == O3L_KIND_HANDLE ||
        (value->kind == O3L_KIND_DTYPE && !dtype_bit(value->dtype)) ||
        (value->kind == O3L_KIND_STR && (!value->text || value->length < 0)))
        return frame_fail(frame, O3L_FAILED, "the op gave o3l_emit a %s that it cannot take",
                          kind_name(value->kind));
    const struct parameter *results = frame->schema->results;
    if (value->kind == O3L_KIND_NONE && result >= 0 && result < frame->schema->result_count &&
        results[result].optional && results[result].is_list && !results[result].optional_items)
        return O3L_OK; /* The list itself is None, as it is when never set. */
    struct product *product = add_product(call, result, value, 0);
    if (!product)
        return O3L_FAILED;
    if (value->kind == O3L_KIND_STR) {
        product->value.length = value->length;
        product->value.text = arena_copy_text(&frame->memory, value->text, (size_t)value->length);
        if (!product->value.text)
            return frame_fail(frame, O3L_NO_MEMORY, "out of memory");
    }
    return O3L_OK;
}

int service_emit_handle(o3l_call *call, int32_t result, void *state, void (*destroy)(void *))
{
    struct frame *frame = frame_of(call);
    struct product *product = add_product(call, result, &(o3l_value){.kind = O3L_KIND_HANDLE}, 0);
    struct handle *handle = product ? malloc(sizeof *handle) : NULL;
    if (!handle) {
        if (destroy)
            destroy(state);
        return frame_fail(frame, O3L_NO_MEMORY, "out of memory");
    }
    *handle = (struct handle){.state = state,
                              .destroy = destroy,
                              .library = frame->schema->module->library,
                              .tag = frame->schema->results[result].handle_tag};
    product->owner = product->value.handle = handle;
    return O3L_OK;
}

static int check_array(struct frame *frame, const struct parameter *declared,
                       const o3l_array *array)
{
    const struct rule *rule = &declared->rule;
    o3l_dtype wanted = predict_dtype(frame, rule);
    const struct shape *shape = rule->shape;
    int64_t holds = 1;
    if (rule->otherwise && !evaluate(frame, rule->condition.expr, &holds))
        shape = NULL;
    else if (!holds)
        shape = rule->otherwise;
    if ((wanted ? array->dtype == wanted : rule->dtypes & dtype_bit(array->dtype)) &&
        match_shape(frame, declared, shape, array->rank, array->shape))
        return O3L_OK;
    struct text text = LOCAL_TEXT(400);
    text_add_shape(&text, array->rank, array->shape);
    return frame_fail(frame, O3L_FAILED, "the op gave %s%s for %s, but its contract says %s",
                      dtype_name(array->dtype), text.data, declared->name, rule->text);
}

static int stamp_handle(struct frame *frame, const struct parameter *declared,
                        struct handle *handle)
{
    const struct rule *rule = &declared->rule;
    if (rule->type_variable != NOWHERE)
        handle->dtype = frame->types[rule->type_variable];
    handle->rank = rule->shape ? rule->shape->count : 0;
    for (int axis = 0; axis < handle->rank; axis++)
        if (!evaluate(frame, rule->shape->axes[axis].length, &handle->shape[axis]))
            return frame_fail(frame, O3L_FAILED, "the sizes %s of %s are not known",
                              rule->shape->text, declared->name);
    return O3L_OK;
}

static int collect_one(struct frame *frame, int result)
{
    const struct parameter *declared = &frame->schema->results[result];
    const struct product *last = NULL;
    int64_t count = 0;
    for (const struct product *each = frame->last_product; each; each = each->earlier)
        if (each->result == result) {
            last = each;
            count += each->value.kind != O3L_KIND_LIST;
        }
    if (!last && declared->optional) {
        frame->results[result] = &none;
        return O3L_OK;
    }
    int64_t wanted = declared->is_list ? declared->list_length : 1;
    if (wanted && count != wanted)
        return frame_fail(frame, O3L_FAILED, "the op gave %" PRId64 " values for %s, not %" PRId64,
                          count, declared->name, wanted);
    if (!declared->is_list) {
        frame->results[result] = &last->value;
        return O3L_OK;
    }
    o3l_value *list = frame_take(frame, sizeof *list);
    const o3l_value **items = (const o3l_value **)frame_take(frame, (size_t)count * sizeof(void *));
    if (!list || !items)
        return O3L_NO_MEMORY;
    *list = (o3l_value){.kind = O3L_KIND_LIST, .items = items, .length = count};
    for (const struct product *each = frame->last_product; each; each = each->earlier)
        if (each->result == result && each->value.kind != O3L_KIND_LIST)
            items[--count] = &each->value;
    frame->results[result] = list;
    return O3L_OK;
}

static int check_bounds(struct frame *frame)
{
    for (const struct size_bound *each = frame->schema->bounds; each; each = each->next) {
        int64_t at_most = predict_at_most(frame, each->size);
        if (at_most != O3L_UNKNOWN && is_known(frame, each->size) &&
            frame->sizes[each->size].value > at_most)
            return frame_fail(
                frame, O3L_FAILED,
                "the op gave %s = %" PRId64 ", but its contract bounds it by %" PRId64,
                frame->schema->sizes[each->size].name, frame->sizes[each->size].value, at_most);
    }
    return O3L_OK;
}

int collect_results(struct frame *frame)
{
    int status = O3L_OK;
    for (int result = 0; status == O3L_OK && result < frame->schema->result_count; result++) {
        const struct parameter *declared = &frame->schema->results[result];
        status = collect_one(frame, result);
        for (int64_t i = 0; status == O3L_OK && i < frame_item_count(frame->results[result]); i++) {
            const o3l_value *item = frame_item(frame->results[result], i);
            if (item->kind == O3L_KIND_ARRAY)
                status = check_array(frame, declared, item->array);
            else if (item->kind == O3L_KIND_HANDLE)
                status = stamp_handle(frame, declared, item->handle);
        }
    }
    return status == O3L_OK ? check_bounds(frame) : status;
}
