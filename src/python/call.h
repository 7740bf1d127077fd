/* The ways to call an op. */
#ifndef PYTHON_CALL_H
#define PYTHON_CALL_H

#include "objects.h"

PyObject *op_call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords);
/* With no dispatch target. */
PyObject *op_call_native(PyObject *self, PyObject *const *args, size_t flagged_count,
                         PyObject *keywords);

/* The interface for hosts, which _open3dlike.pyi describes. */
PyObject *op_call_by_place(PyObject *self, PyObject *const *args, Py_ssize_t given);
PyObject *op_bind(PyObject *self, PyObject *const *args, Py_ssize_t given, PyObject *keywords);
PyObject *op_bind_types(PyObject *self, PyObject *const *args, Py_ssize_t given);
PyObject *op_convert_argument(PyObject *self, PyObject *args);
PyObject *op_call_directly(PyObject *self, PyObject *const *args, Py_ssize_t count);

#endif
