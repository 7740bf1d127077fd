/* Finding things by name. */
#ifndef PYTHON_LOOKUP_H
#define PYTHON_LOOKUP_H

#include "state.h"

/* A global of a module, or NULL with no exception if nobody has imported that. It runs no Python
 * code, so no signal handler can raise inside it. */
PyObject *imported_global(const char *module_name, const char *name);
/* 1, 0 or -1. PyObject_HasAttr would discard a KeyboardInterrupt. */
int has_attribute(PyObject *object, const char *name);
/* Its place in a tuple of names, or NOWHERE. */
Py_ssize_t find_keyword(PyObject *names, PyObject *keyword);

#endif
