/* Masked entries. NumPy drops a mask wherever it takes an array out of a container. */
#include "convert/convert.h"

#include "hooks.h"
#include "lookup.h"

static bool is_nested(PyObject *object)
{
    return PyList_Check(object) || PyTuple_Check(object);
}

/* 1, 0 or -1. */
static int has_masked(PyObject *unwrap, PyObject *is_masked, PyObject *object, int depth)
{
    if (is_plain(object) || PyArray_IsScalar(object, Generic) || (is_nested(object) && !depth))
        return 0;
    PyObject *found = PyArray_Check(object) ? PyObject_CallOneArg(is_masked, object)
                      : is_nested(object)   ? PySequence_Tuple(object)
                                            : call_hook(unwrap, "(O)", object);
    int masked = found ? 0 : -1;
    if (found && PyArray_Check(object))
        masked = PyObject_IsTrue(found);
    else if (found && is_nested(object))
        for (Py_ssize_t i = 0; !masked && i < PyTuple_GET_SIZE(found); i++)
            masked = has_masked(unwrap, is_masked, PyTuple_GET_ITEM(found, i), depth - 1);
    else if (found && (PyArray_Check(found) || is_nested(found)))
        masked = has_masked(unwrap, is_masked, found, depth);
    Py_XDECREF(found);
    return masked;
}

int refuse_masked(struct python_call *call, struct place place, PyObject *object, int depth)
{
    PyObject *is_masked =
        PyArray_CheckExact(object) ? NULL : imported_global("numpy.ma", "is_masked");
    int masked = is_masked ? has_masked(hooks_of(call->op)->unwrap, is_masked, object, depth) : 0;
    Py_XDECREF(is_masked);
    if (masked > 0)
        raise_about(call, place, call->op->base.state->op_error,
                    "has masked entries; remove or fill them first");
    return masked ? -1 : 0;
}
