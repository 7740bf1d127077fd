/* A library whose declarations a test sets before loading it. Each op returns its first `echoed`
 * arguments as the runtime handed them over. */
#include <open3dlike/op.h>
#include <string.h>

enum { MOST = 1000 };
O3L_EXPORT int32_t abi_version = O3L_ABI_VERSION;
O3L_EXPORT int32_t echoed = 0;
static o3l_op ops[MOST];
static const o3l_op *pointers[MOST];
static o3l_library library = {.ops = pointers};

static int echo_item(o3l_call *call, int32_t result, const o3l_value *value)
{
    if (value->kind != O3L_KIND_ARRAY)
        return o3l_emit(call, result, value);
    const o3l_array *given = value->array;
    o3l_array *copy = o3l_output(call, result, given->dtype, given->rank, given->shape);
    if (!copy)
        return O3L_FAILED;
    memcpy(copy->data, given->data, (size_t)(given->size * o3l_item_bytes(given->dtype)));
    return given->strides ? o3l_fail(call, O3L_FAILED, "got strides") : O3L_OK;
}

static int echo(o3l_call *call)
{
    int status = O3L_OK;
    for (int32_t i = 0; i < echoed && status == O3L_OK; i++) {
        const o3l_value *value = call->args[i];
        if (value->kind != O3L_KIND_LIST || !value->length)
            status = echo_item(call, i, value);
        for (int64_t j = 0; value->kind == O3L_KIND_LIST && j < value->length && !status; j++)
            status = echo_item(call, i, value->items[j]);
    }
    return status;
}

O3L_EXPORT void declare(const char *signature, const char *contract, const char *doc)
{
    ops[library.op_count] =
        (o3l_op){.signature = signature, .contract = contract, .doc = doc, .run = echo};
    pointers[library.op_count] = &ops[library.op_count];
    library.op_count++;
}

/* For the op that was declared last. */
O3L_EXPORT void name(const char *names, const char *first_choices, const char *second_choices)
{
    o3l_op *op = &ops[library.op_count - 1];
    op->names = names;
    op->choices[0] = first_choices;
    op->choices[1] = second_choices;
}

O3L_EXPORT const o3l_library *o3l_get_library(void)
{
    library.abi_version = abi_version;
    return &library;
}
