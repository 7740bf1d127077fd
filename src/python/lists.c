#include "lists.h"

/* Indices repeat from row to row. Making each integer once saves most of the time and memory. */
struct integers {
    PyObject **made; /* by value; NULL until it is needed */
    npy_intp count;
};

static int start_integers(struct integers *integers, const int64_t *values, npy_intp count)
{
    int64_t greatest = 0;
    for (npy_intp i = 0; i < count; i++)
        greatest = values[i] > greatest ? values[i] : greatest;
    npy_intp places = greatest < count ? (npy_intp)greatest + 1 : 0;
    if (!(integers->made = (PyObject **)PyMem_Calloc((size_t)places, sizeof(PyObject *)))) {
        PyErr_NoMemory();
        return -1;
    }
    integers->count = places;
    return 0;
}

static inline PyObject *get_integer(struct integers integers, int64_t value)
{
    if (value < 0 || value >= integers.count)
        return PyLong_FromLongLong(value);
    if (!integers.made[value])
        integers.made[value] = PyLong_FromLongLong(value);
    return Py_XNewRef(integers.made[value]);
}

static PyObject *make_row(struct integers integers, PyArrayObject *values, int64_t begin,
                          int64_t end, bool sort)
{
    if (begin < 0 || end < begin || end > PyArray_DIM(values, 0))
        return PyErr_Format(PyExc_ValueError, "row_splits must ascend within the values");
    int64_t *first = (int64_t *)PyArray_DATA(values) + begin;
    npy_intp count = (npy_intp)(end - begin);
    if (sort && count > 1 &&
        PyDataType_GetArrFuncs(PyArray_DESCR(values))->sort[NPY_QUICKSORT](first, count, values))
        return PyErr_NoMemory();
    PyObject *row = PyList_New(count);
    for (npy_intp i = 0; row && i < count; i++) {
        PyObject *item = get_integer(integers, first[i]);
        if (item)
            PyList_SET_ITEM(row, i, item);
        else
            Py_CLEAR(row);
    }
    return row;
}

static PyObject *make_rows(PyArrayObject *values, PyArrayObject *row_splits, bool sort)
{
    enum { VALUES_PER_CHECK = 1 << 20 };
    struct integers integers;
    if (start_integers(&integers, PyArray_DATA(values), PyArray_DIM(values, 0)) < 0)
        return NULL;
    const int64_t *splits = PyArray_DATA(row_splits);
    npy_intp count = PyArray_DIM(row_splits, 0) - 1;
    PyObject *rows = PyList_New(0);
    /* Each collection would go through all rows so far, and they can hold no cycle. */
    int was_collecting = PyGC_Disable();
    for (npy_intp i = 0; rows && i < count; i++) {
        PyObject *row = make_row(integers, values, splits[i], splits[i + 1], sort);
        bool is_due = splits[i] / VALUES_PER_CHECK != splits[i + 1] / VALUES_PER_CHECK;
        if (!row || PyList_Append(rows, row) < 0 || (is_due && PyErr_CheckSignals() < 0))
            Py_CLEAR(rows);
        Py_XDECREF(row);
    }
    if (was_collecting)
        PyGC_Enable();
    for (npy_intp i = 0; i < integers.count; i++)
        Py_XDECREF(integers.made[i]);
    PyMem_Free((void *)integers.made);
    return rows;
}

static PyArrayObject *read_integers(PyObject *given)
{
    return (PyArrayObject *)PyArray_FROMANY(given, NPY_INT64, 1, 1, NPY_ARRAY_CARRAY);
}

PyObject *rows_as_lists(PyObject *module, PyObject *args)
{
    (void)module;
    PyObject *given_values, *given_splits;
    int sort;
    if (!PyArg_ParseTuple(args, "OOp:rows_as_lists", &given_values, &given_splits, &sort))
        return NULL;
    PyArrayObject *values = read_integers(given_values);
    PyArrayObject *splits = values ? read_integers(given_splits) : NULL;
    PyObject *rows = splits ? make_rows(values, splits, sort) : NULL;
    Py_XDECREF(splits);
    Py_XDECREF(values);
    return rows;
}
