/* The ways to call an op. */
#ifndef PYTHON_CALL_H
#define PYTHON_CALL_H

#include "objects.h"

PyObject *op_call(PyObject *self, PyObject *const *args, size_t flagged_count, PyObject *keywords);
/* With no dispatch target. */
PyObject *op_call_native(PyObject *self, PyObject *const *args, size_t flagged_count,
                         PyObject *keywords);
/* For PyTorch's kernels: all arguments by position, and tensors as results. */
PyObject *op_call_directly(PyObject *self, PyObject *const *args, Py_ssize_t count);
/* (place, value) -> the value as a call would read it, in the form that PyTorch's operators take.
 * So one set of argument rules holds on every route. */
PyObject *op_convert_argument(PyObject *self, PyObject *args);

#endif
