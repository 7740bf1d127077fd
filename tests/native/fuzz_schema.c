/* A libFuzzer target for the parser. The input is a signature, a contract and a doc, with a byte 1
 * between them. What parses is also described, and called with its defaults and small arrays. */
#include <stdlib.h>
#include <string.h>

#include "schema/describe.h"
#include "schema/module.h"

static int do_nothing(o3l_call *call)
{
    (void)call;
    return O3L_OK;
}

static void call_with(const o3l_schema *op, int rank)
{
    static int64_t data[8] = {0, 2, 2, 1};
    static const int64_t shape[] = {2, 2, 2};
    o3l_array array = {data, shape, NULL, 0, rank, O3L_I64, O3L_DEVICE_CPU, 0};
    const o3l_value tensor = {.kind = O3L_KIND_ARRAY, .array = &array};
    const o3l_value integer = {.kind = O3L_KIND_INT, .integer = rank ? 2 : INT64_MAX};
    const o3l_value *args[MAX_ARGUMENTS];
    for (int i = 0; i < op->argument_count; i++) {
        int kind = op->arguments[i].kind;
        args[i] = kind == O3L_KIND_ARRAY ? &tensor : kind == O3L_KIND_INT ? &integer : NULL;
    }
    o3l_results *results = NULL;
    o3l_run(op, args, op->argument_count, NULL, NULL, &results);
    o3l_free_results(results);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *parts[3] = {0};
    for (int i = 0; i < 3 && size; i++) {
        const uint8_t *end = memchr(data, 1, size);
        size_t length = end ? (size_t)(end - data) : size;
        parts[i] = memcpy(calloc(length + 1, 1), data, length);
        data += length + (end != NULL);
        size -= length + (end != NULL);
    }
    const o3l_op op = {
        .signature = parts[0], .contract = parts[1], .doc = parts[2], .run = do_nothing};
    const o3l_op *ops = &op;
    o3l_module *module = calloc(1, sizeof *module);
    if (module_parse_ops(module, &ops, 1) == O3L_OK) {
        module_check_gradients(module);
        free(o3l_describe(o3l_op_at(module, 0)));
        for (int rank = 0; rank < 3; rank++)
            call_with(o3l_op_at(module, 0), rank);
    }
    o3l_close(module);
    free(describe_fragment(parts[1] ? parts[1] : ""));
    for (int i = 0; i < 3; i++)
        free(parts[i]);
    return 0;
}
