/* All that differs between the versions of Python. */
#ifndef VERSIONS_H
#define VERSIONS_H

#if PY_VERSION_HEX < 0x030D0000
#define Py_BEGIN_CRITICAL_SECTION(object) {
#define Py_END_CRITICAL_SECTION() }
#define Py_IsFinalizing _Py_IsFinalizing
#endif

/* A new reference, or NULL. */
static inline PyObject *list_item(PyObject *list, Py_ssize_t place)
{
#if PY_VERSION_HEX < 0x030D0000
    return Py_XNewRef(PyList_GetItem(list, place));
#else
    return PyList_GetItemRef(list, place);
#endif
}

/* With its items yet to be set. The type's own __new__ is Python code, and tuple.__new__ would copy
 * the items from a second tuple. */
static inline PyObject *new_named_tuple(PyTypeObject *type, Py_ssize_t count)
{
    PyObject *made = type->tp_alloc(type, count);
#if PY_VERSION_HEX >= 0x030E0000
    if (made)
        ((PyTupleObject *)made)->ob_hash = -1; /* not computed yet */
#endif
    return made;
}

/* A new reference, or NULL with no exception. */
static inline PyObject *dict_item(PyObject *dict, const char *key)
{
#if PY_VERSION_HEX < 0x030D0000
    return Py_XNewRef(PyDict_GetItemString(dict, key));
#else
    PyObject *item;
    if (PyDict_GetItemStringRef(dict, key, &item) < 0)
        PyErr_Clear(); /* No memory for the key. */
    return item;
#endif
}

#endif
