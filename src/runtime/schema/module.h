#ifndef MODULE_H
#define MODULE_H

#include "schema/schema.h"

struct o3l_module {
    struct arena memory;
    const o3l_library *library;
    int32_t op_count;
    o3l_schema *ops;
    const o3l_schema **by_name;
};

int module_parse_ops(o3l_module *module, const o3l_op *const *ops, int32_t op_count);
int module_check_gradients(const o3l_module *module);

#endif
