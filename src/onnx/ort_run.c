#include "ort_run.h"

#include <stdlib.h>

/* What one source is in this run. */
struct given {
    o3l_value value;
    struct tensor_view view;
};

struct run {
    const struct node *node;
    ort_context *context;
    ort_status *status; /* of the first output that could not be had */
};

static ort_status *read_input(const struct run *run, const struct source *source,
                              struct given *given)
{
    const ort_api *api = run->node->api;
    const char *op = o3l_op_name(run->node->op);
    const ort_value *tensor = NULL;
    ort_status *status = api->KernelContext_GetInput(run->context, (size_t)source->input, &tensor);
    if (status || !tensor) /* An input with an empty name is None. */
        return status;
    status = view_tensor(api, tensor, &given->view);
    if (status)
        return status;
    if (!given->view.array.dtype)
        return refusal(api, op, "%s must be a tensor of numbers, with at most %d axes",
                       source->name, O3L_MAX_RANK);
    if (source->kind == O3L_KIND_ARRAY)
        given->value = (o3l_value){.kind = O3L_KIND_ARRAY, .array = &given->view.array};
    else if (!read_number(&given->view.array, source->kind, &given->value))
        return refusal(api, op, "%s must be one number of its declared kind", source->name);
    return NULL;
}

/* The memory of the output for that result, which is allocated at the first call. */
static ort_status *find_output(const struct run *run, int32_t result, const o3l_array *array,
                               void **data)
{
    const struct node *node = run->node;
    ort_value *tensor = NULL;
    struct tensor_view view = {.array = {.dtype = 0}};
    ort_status *status =
        node->api->KernelContext_GetOutput(run->context, (size_t)node->output_of_result[result],
                                           array->shape, (size_t)array->rank, &tensor);
    if (!status && tensor)
        status = view_tensor(node->api, tensor, &view);
    if (!status && view.array.dtype != array->dtype)
        status = refusal(node->api, o3l_op_name(node->op),
                         "the model declares another dtype for %s than the op gives",
                         o3l_result_at(node->op, result)->name);
    *data = status ? NULL : view.array.data;
    return status;
}

/* An output cannot be made shorter, so one that the op may yet cut is copied afterwards. */
static void *offer_output(void *context, int32_t result, const o3l_array *array, int is_final)
{
    struct run *run = context;
    void *data = NULL;
    if (is_final && !run->status && run->node->output_of_result[result] != NO_PLACE)
        run->status = find_output(run, result, array, &data);
    return data;
}

static ort_status *deliver(const struct run *run, int32_t result, const o3l_value *value)
{
    const struct node *node = run->node;
    if (value->kind == O3L_KIND_NONE)
        return refusal(node->api, o3l_op_name(node->op), "gave None for %s, which the model wants",
                       o3l_result_at(node->op, result)->name);
    uint8_t flag = value->integer != 0;
    o3l_array array = {.data = &flag, .size = 1, .dtype = O3L_BOOL};
    if (value->kind == O3L_KIND_ARRAY) {
        array = *value->array;
    } else if (value->kind != O3L_KIND_BOOL) {
        array.data = (void *)&value->integer;
        array.dtype = value->kind == O3L_KIND_INT ? O3L_I64 : O3L_F64;
    }
    void *data = NULL;
    ort_status *status = find_output(run, result, &array, &data);
    if (data && data != array.data)
        memcpy(data, array.data, (size_t)(array.size * o3l_item_bytes(array.dtype)));
    return status;
}

/* `pointers` has a place for each source, and then for each argument. */
static ort_status *run_with(struct run *run, struct given *given, const o3l_value **pointers)
{
    const struct node *node = run->node;
    for (int32_t i = 0; i < node->source_count; i++) {
        const struct source *source = &node->sources[i];
        given[i].value = source->value;
        pointers[i] = &given[i].value;
        if (source->value.kind == O3L_KIND_LIST)
            given[i].value.items = &pointers[i + 1];
        ort_status *status = source->input == NO_PLACE ? NULL : read_input(run, source, &given[i]);
        if (status)
            return status;
    }
    const o3l_value **args = pointers + node->source_count;
    int32_t count = o3l_argument_count(node->op);
    for (int32_t i = 0; i < count; i++)
        args[i] =
            node->source_of_argument[i] == NO_PLACE ? NULL : pointers[node->source_of_argument[i]];
    o3l_results *results = NULL;
    int status = o3l_run_into(node->op, args, count, offer_output, NULL, run, &results);
    if (status != O3L_OK)
        return run->status ? run->status : last_failure(node->api, status);
    for (int32_t i = 0; !run->status && i < o3l_result_count(node->op); i++)
        if (node->output_of_result[i] != NO_PLACE)
            run->status = deliver(run, i, o3l_result(results, i));
    o3l_free_results(results);
    return run->status;
}

ort_status *node_run(const struct node *node, ort_context *context)
{
    size_t sources = (size_t)node->source_count, arguments = (size_t)o3l_argument_count(node->op);
    struct given *given = malloc((sources + 1) * sizeof *given);
    const o3l_value **pointers =
        (const o3l_value **)malloc((sources + arguments + 1) * sizeof(o3l_value *));
    ort_status *status = given && pointers
                             ? run_with(&(struct run){node, context, NULL}, given, pointers)
                             : refusal(node->api, o3l_op_name(node->op), "out of memory");
    free(given);
    free((void *)pointers);
    return status;
}
