/* Python's side of the extension. state.h lists the hooks. */
#ifndef PYTHON_HOOKS_H
#define PYTHON_HOOKS_H

#include "state.h"

PyObject *register_hooks(PyObject *module, PyObject *args, PyObject *keywords);
int visit_hooks(struct hooks *hooks, visitproc visit, void *arg);
void clear_hooks(struct hooks *hooks);
/* The format is Py_BuildValue's, for a tuple. */
PyObject *call_hook(PyObject *hook, const char *format, ...);

#endif
