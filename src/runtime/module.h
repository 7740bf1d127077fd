#ifndef MODULE_H
#define MODULE_H

#include "schema.h"

struct o3l_module {
    struct arena memory;
    const o3l_library *library;
    int32_t op_count;
    o3l_schema *ops;
    const o3l_schema **by_name;
};

int module_parse_ops(o3l_module *module, const o3l_op *const *ops, int32_t op_count);
int module_check_gradients(const o3l_module *module);

/* Opens a library with new declarations in place of its own. Each is five texts that end in a zero:
 * the name of the op whose function it uses; for each argument, a byte with its place in that op,
 * from 1; and a signature, a contract and a doc. With an empty path they are only parsed. */
int module_redeclare(const char *path, const char *text, size_t bytes, o3l_module **module);

#endif
