/* o3l_bind: the first half of a call's validation, on arrays that have no data. */
#include "call/call.h"
#include "check/convert.h"
#include "check/evaluate.h"
#include "check/predict.h"
#include "check/sizes.h"
#include "check/validate.h"
#include "platform/platform.h"

struct o3l_binding {
    struct frame frame;
    struct symbol symbols[MAX_SIZES];
    o3l_size sizes[MAX_SIZES];
    o3l_type results[MAX_RESULTS];
};

static void describe_result(struct frame *frame, const struct parameter *result, o3l_type *type)
{
    struct prediction *shape = frame_take(frame, sizeof *shape);
    if (!shape)
        return;
    predict_shape(frame, &result->rule, shape);
    *type = (o3l_type){.rank = shape->rank, .shape = shape->lengths, .formulas = shape->formulas};
    if (result->kind == O3L_KIND_ARRAY || result->kind == O3L_KIND_HANDLE)
        type->dtype = predict_dtype(frame, &result->rule);
}

static o3l_size describe_size(const struct frame *frame, int place)
{
    const struct size_variable *declared = &frame->schema->sizes[place];
    const struct size *found = size_so_far(frame, place);
    o3l_size size = {.name = declared->name,
                     .length = found ? found->value : O3L_UNKNOWN,
                     .at_most = predict_at_most(frame, place),
                     .axes = found ? found->axes : NULL,
                     .rank = found ? found->rank : O3L_UNKNOWN,
                     .run_decides = declared->from_results};
    if (found && !is_known(frame, place))
        size.offset = frame->symbols[place].offset;
    return size;
}

int o3l_bind(const o3l_schema *op, const o3l_value *const *args, int32_t arg_count,
             o3l_binding **binding)
{
    if (!op)
        return error_set(O3L_BAD_TYPE, "there is no such op");
    o3l_binding *made = platform_allocate(sizeof *made);
    if (!made)
        return error_set(O3L_NO_MEMORY, "%s: out of memory", op->name);
    struct frame *frame = &made->frame;
    frame_start(frame, op, NULL, NULL);
    frame->symbols = made->symbols;
    if (frame_set_arguments(frame, args, arg_count) == O3L_OK && validate_types(frame) == O3L_OK) {
        for (int i = 0; i < op->size_count; i++)
            made->sizes[i] = describe_size(frame, i);
        for (int i = 0; frame->status == O3L_OK && i < op->result_count; i++)
            describe_result(frame, &op->results[i], &made->results[i]);
    }
    if (frame->status == O3L_OK) {
        *binding = made;
        return O3L_OK;
    }
    int status = error_set(frame->status, "%s", frame->message);
    o3l_free_binding(made);
    return status;
}

const o3l_type *o3l_bound_result(const o3l_binding *binding, int32_t index)
{
    int count = binding->frame.schema->result_count;
    return index >= 0 && index < count ? &binding->results[index] : NULL;
}

const o3l_size *o3l_bound_size(const o3l_binding *binding, int32_t index)
{
    int count = binding->frame.schema->size_count;
    return index >= 0 && index < count ? &binding->sizes[index] : NULL;
}

o3l_dtype o3l_bound_dtype(const o3l_binding *binding, int32_t argument)
{
    const struct frame *frame = &binding->frame;
    if (argument < 0 || argument >= frame->schema->argument_count)
        return 0;
    const struct rule *rule = &frame->schema->arguments[argument].rule;
    const o3l_value *value = &frame->args[argument];
    if (rule->type_variable != NOWHERE)
        return frame->types[rule->type_variable];
    return value->kind == O3L_KIND_ARRAY ? promoted(rule, value->array) : 0;
}

void o3l_free_binding(o3l_binding *binding)
{
    if (binding)
        frame_finish(&binding->frame);
    platform_free(binding);
}
