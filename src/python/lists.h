/* Ragged rows of integers as Python lists. */
#ifndef PYTHON_LISTS_H
#define PYTHON_LISTS_H

#include "state.h"

/* rows_as_lists(values, row_splits, sort). With `sort`, it may reorder `values`. */
PyObject *rows_as_lists(PyObject *module, PyObject *args);

#endif
