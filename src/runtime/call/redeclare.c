/* A library's functions under other declarations, which is how an overlay takes effect. */
#include <stdlib.h>
#include <string.h>

#include "call/redeclare.h"
#include "check/frame.h"

enum { ORIGINAL, PLACES, SIGNATURE, CONTRACT, DOC, FIELD_COUNT };

struct redeclared {
    o3l_op op; /* First, so that a schema's `op` leads here. */
    const o3l_op *original;
    const char *fields[FIELD_COUNT];
};

static int run_original(o3l_call *call)
{
    struct frame *frame = frame_of(call);
    const struct redeclared *op = (const struct redeclared *)frame->schema->op;
    if (!op->original)
        return o3l_fail(call, O3L_FAILED, "is only declared");
    for (int i = 0; i < call->arg_count; i++)
        frame->arg_pointers[op->fields[PLACES][i] - 1] = &frame->args[i];
    return op->original->run(call);
}

static bool same_type(const struct parameter *a, const struct parameter *b)
{
    return strcmp(a->type_text, b->type_text) == 0;
}

/* The function trusts the types of its arguments, so they may only have changed places. */
static bool fits(const o3l_schema *schema, const o3l_schema *original, const char *places)
{
    int count = schema->argument_count;
    if (!original || original->argument_count != count || strlen(places) != (size_t)count ||
        original->result_count != schema->result_count)
        return false;
    for (int i = 0; i < count; i++) {
        int place = (unsigned char)places[i] - 1;
        if (place >= count || strchr(places + i + 1, places[i]) ||
            !same_type(&schema->arguments[i], &original->arguments[place]))
            return false;
    }
    return true;
}

static int redeclare(o3l_module *module, const o3l_module *base, const char *text, size_t bytes)
{
    size_t count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += !text[i];
    count /= FIELD_COUNT;
    const char *at = arena_copy_text(&module->memory, text, bytes);
    struct redeclared *ops = arena_take_zeroed(&module->memory, count * sizeof *ops);
    const o3l_op **table =
        (const o3l_op **)arena_take_zeroed(&module->memory, count * sizeof(o3l_op *));
    if (!at || !ops || !table)
        return error_set(O3L_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < count; i++) {
        const char **fields = ops[i].fields;
        for (int field = 0; field < FIELD_COUNT; field++, at += strlen(at) + 1)
            fields[field] = at;
        ops[i].op = (o3l_op){.signature = fields[SIGNATURE],
                             .contract = fields[CONTRACT],
                             .doc = fields[DOC],
                             .run = run_original};
        table[i] = &ops[i].op;
    }
    int status = module_parse_ops(module, table, (int32_t)count);
    if (status != O3L_OK || !base)
        return status;
    module->library = base->library; /* So handles pass between the two. */
    for (size_t i = 0; i < count; i++) {
        const o3l_schema *original = o3l_find_op(base, ops[i].fields[ORIGINAL]);
        if (!fits(&module->ops[i], original, ops[i].fields[PLACES]))
            return error_set(O3L_BAD_LIBRARY, "op '%s' does not fit the function of '%s'",
                             module->ops[i].name, ops[i].fields[ORIGINAL]);
        ops[i].original = original->op;
        module->ops[i].family = original->family;
    }
    return module_check_gradients(module);
}

int module_redeclare(const char *path, const char *text, size_t bytes, o3l_module **module)
{
    o3l_module *base = NULL, *made = calloc(1, sizeof *made);
    if (!made)
        return error_set(O3L_NO_MEMORY, "out of memory");
    int status = *path ? o3l_open(path, &base) : O3L_OK;
    if (status == O3L_OK)
        status = redeclare(made, base, text, bytes);
    o3l_close(base);
    if (status == O3L_OK)
        *module = made;
    else
        o3l_close(made);
    return status;
}
