/* The type of every op's callable. */
#ifndef PYTHON_OP_TYPE_H
#define PYTHON_OP_TYPE_H

#include "objects.h"

extern PyType_Spec op_type_spec;
PyObject *op_new(const struct module_state *state, PyObject *library, const o3l_schema *schema,
                 PyObject *keywords);

#endif
