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

#endif
