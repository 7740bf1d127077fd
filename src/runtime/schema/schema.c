#include "schema/schema.h"

#include <string.h>

int find_parameter(const struct parameter *parameters, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(parameters[i].name, name) == 0)
            return i;
    return NOWHERE;
}

const char *kind_name(int kind)
{
    static const char *const names[] = {"None", "Tensor",     "int",    "float", "bool",
                                        "str",  "ScalarType", "Handle", "list"};
    return kind >= 0 && kind <= O3L_KIND_LIST ? names[kind] : "an unknown kind";
}

const char *o3l_op_name(const o3l_schema *op)
{
    return op->name;
}

const char *o3l_op_namespace(const o3l_schema *op)
{
    return op->name_space;
}

int32_t o3l_argument_count(const o3l_schema *op)
{
    return op->argument_count;
}

int32_t o3l_result_count(const o3l_schema *op)
{
    return op->result_count;
}

const o3l_parameter *o3l_argument_at(const o3l_schema *op, int32_t index)
{
    return index >= 0 && index < op->argument_count ? &op->arguments[index].for_hosts : NULL;
}

const o3l_parameter *o3l_result_at(const o3l_schema *op, int32_t index)
{
    return index >= 0 && index < op->result_count ? &op->results[index].for_hosts : NULL;
}

int32_t o3l_find_argument(const o3l_schema *op, const char *name)
{
    return find_parameter(op->arguments, op->argument_count, name);
}

int32_t o3l_find_result(const o3l_schema *op, const char *name)
{
    return find_parameter(op->results, op->result_count, name);
}
