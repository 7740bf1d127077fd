#include "lookup.h"

PyObject *imported_global(const char *module_name, const char *name)
{
    PyObject *module = dict_item(PyImport_GetModuleDict(), module_name);
    PyObject *found =
        module && PyModule_Check(module) ? dict_item(PyModule_GetDict(module), name) : NULL;
    Py_XDECREF(module);
    return found;
}

int has_attribute(PyObject *object, const char *name)
{
    PyObject *found = PyObject_GetAttrString(object, name);
    Py_XDECREF(found);
    if (found)
        return 1;
    if (!PyErr_ExceptionMatches(PyExc_AttributeError))
        return -1;
    PyErr_Clear();
    return 0;
}

Py_ssize_t find_keyword(PyObject *names, PyObject *keyword)
{
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++)
        if (PyTuple_GET_ITEM(names, i) == keyword)
            return i;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(names); i++)
        if (PyUnicode_Compare(PyTuple_GET_ITEM(names, i), keyword) == 0)
            return i;
    return NOWHERE;
}
