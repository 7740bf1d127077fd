/* Opens an op library and checks what its declarations say of each other. */
#include "schema/module.h"

#include <stdlib.h>
#include <string.h>

#include "base/settings.h"
#include "platform/platform.h"
#include "schema/names.h"
#include "schema/parse.h"

enum { MAX_OPS = 1 << 16 };

static int find_table(const char *path, const o3l_library **library)
{
    const char *problem = NULL;
    void *file = platform_open_library(path, &problem);
    if (!file)
        return error_set(O3L_BAD_LIBRARY, "cannot be loaded: %s", problem);
    const o3l_library *(*get_library)(void) = NULL;
    *(void **)&get_library = platform_find_symbol(file, "o3l_get_library");
    if (!get_library)
        return error_set(O3L_BAD_LIBRARY, "not an op library: it exports no o3l_get_library");
    const o3l_library *table = get_library();
    if (table && table->abi_version != O3L_ABI_VERSION)
        return error_set(O3L_BAD_LIBRARY,
                         "was built for op ABI version %d, and this open3dlike has version %d: "
                         "rebuild it with this release, or install the release that built it",
                         table->abi_version, O3L_ABI_VERSION);
    if (!table || table->op_count < 0 || (table->op_count && !table->ops))
        return error_set(O3L_BAD_LIBRARY,
                         "not an op library: o3l_get_library gives no valid table");
    if (table->op_count > MAX_OPS)
        return error_set(O3L_BAD_LIBRARY, "has %d ops, and the limit is %d", table->op_count,
                         MAX_OPS);
    *library = table;
    return O3L_OK;
}

static int compare_ops(const void *a, const void *b)
{
    return strcmp((*(const o3l_schema *const *)a)->name, (*(const o3l_schema *const *)b)->name);
}

static int compare_name_with_op(const void *name, const void *op)
{
    return strcmp(name, (*(const o3l_schema *const *)op)->name);
}

static bool feeds(const o3l_schema *forward, const struct gradient *gradient, const char *name)
{
    for (const struct gradient_input *input = gradient->inputs; input; input = input->next)
        if (strcmp(input->parameter, name) == 0)
            return true;
    return find_parameter(forward->arguments, forward->argument_count, name) != NOWHERE ||
           find_parameter(forward->results, forward->result_count, name) != NOWHERE;
}

static int check_gradient(const o3l_schema *forward, const struct gradient *gradient)
{
    const o3l_schema *op = o3l_find_op(forward->module, gradient->op);
    const char *problem = op ? NULL : "is not in the library", *name = "";
    if (op && (op->result_count != gradient->result_count ||
               op->results[gradient->result].kind != O3L_KIND_ARRAY))
        problem = gradient->result_count == 1 ? "does not return one Tensor"
                                              : "does not return one Tensor for each argument";
    for (const struct gradient_input *input = gradient->inputs; !problem && input;
         input = input->next)
        if (find_parameter(op->arguments, op->argument_count, input->parameter) == NOWHERE) {
            problem = "has no argument ";
            name = input->parameter;
        }
    for (int i = 0; !problem && i < op->argument_count; i++)
        if (!op->arguments[i].default_value && !feeds(forward, gradient, op->arguments[i].name)) {
            problem = "is given nothing for ";
            name = op->arguments[i].name;
        }
    if (!problem)
        return O3L_OK;
    return error_set(O3L_BAD_LIBRARY, "op '%s': the gradient of %s comes from '%s', which %s%s",
                     forward->name, gradient->argument, gradient->op, problem, name);
}

int module_parse_ops(o3l_module *module, const o3l_op *const *ops, int32_t op_count)
{
    size_t count = (size_t)op_count;
    module->op_count = op_count;
    module->ops = arena_take_zeroed(&module->memory, count * sizeof(o3l_schema));
    module->by_name =
        (const o3l_schema **)arena_take_zeroed(&module->memory, count * sizeof(o3l_schema *));
    if (!module->ops || !module->by_name)
        return error_set(O3L_NO_MEMORY, "out of memory");
    for (size_t i = 0; i < count; i++) {
        const o3l_op *op = ops[i];
        if (!op || !op->signature || !op->run)
            return error_set(O3L_BAD_LIBRARY, "op number %zu lacks its signature or its function",
                             i + 1);
        module->ops[i].module = module;
        module->by_name[i] = &module->ops[i];
        int status = schema_parse(&module->ops[i], op, &module->memory);
        if (status == O3L_OK)
            status = names_check(&module->ops[i]);
        if (status != O3L_OK)
            return status;
    }
    qsort((void *)module->by_name, count, sizeof(o3l_schema *), compare_ops);
    for (size_t i = 1; i < count; i++)
        if (strcmp(module->by_name[i - 1]->name, module->by_name[i]->name) == 0)
            return error_set(O3L_BAD_LIBRARY, "duplicate op name '%s'", module->by_name[i]->name);
    return O3L_OK;
}

int module_check_gradients(const o3l_module *module)
{
    for (int32_t i = 0; i < module->op_count; i++)
        for (const struct gradient *each = module->ops[i].gradients; each; each = each->next)
            if (check_gradient(&module->ops[i], each) != O3L_OK)
                return O3L_BAD_LIBRARY;
    return O3L_OK;
}

static void assign_families(o3l_module *module)
{
    int32_t place = 0;
    for (const o3l_family *const *family = module->library->families; family && *family; family++)
        for (int32_t i = 0; i < (*family)->op_count && place < module->op_count; i++)
            module->ops[place++].family = (*family)->name ? (*family)->name : "";
}

int o3l_open(const char *path, o3l_module **module)
{
    int status = settings_check_environment();
    if (status != O3L_OK)
        return status;
    o3l_module *opened = calloc(1, sizeof *opened);
    if (!opened)
        return error_set(O3L_NO_MEMORY, "out of memory");
    status = find_table(path, &opened->library);
    if (opened->library)
        status = module_parse_ops(opened, opened->library->ops, opened->library->op_count);
    if (status == O3L_OK && opened->library)
        assign_families(opened);
    if (status == O3L_OK)
        status = module_check_gradients(opened);
    if (status == O3L_OK) {
        *module = opened;
        return O3L_OK;
    }
    o3l_close(opened);
    struct text cause = LOCAL_TEXT(MESSAGE_BYTES);
    text_add(&cause, "%s", o3l_last_error());
    return error_set(status, "%.400s: %s", path, cause.data);
}

void o3l_close(o3l_module *module)
{
    if (module)
        arena_free(&module->memory);
    free(module);
}

int32_t o3l_op_count(const o3l_module *module)
{
    return module->op_count;
}

const o3l_schema *o3l_op_at(const o3l_module *module, int32_t index)
{
    return index >= 0 && index < module->op_count ? &module->ops[index] : NULL;
}

const o3l_schema *o3l_find_op(const o3l_module *module, const char *name)
{
    const o3l_schema *const *found = (const o3l_schema *const *)bsearch(
        name, (const void *)module->by_name, (size_t)module->op_count, sizeof(o3l_schema *),
        compare_name_with_op);
    return found ? *found : NULL;
}
