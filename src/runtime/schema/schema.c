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
