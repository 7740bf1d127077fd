#include "convert/context.h"

int raise_status(const struct module_state *state, int status, const char *message)
{
    PyObject *type = status == O3L_BAD_VALUE     ? state->op_error
                     : status == O3L_BAD_TYPE    ? PyExc_TypeError
                     : status == O3L_NO_MEMORY   ? PyExc_MemoryError
                     : status == O3L_BAD_LIBRARY ? state->library_error
                                                 : PyExc_RuntimeError;
    PyObject *text = PyUnicode_DecodeUTF8(message, (Py_ssize_t)strlen(message), "replace");
    if (text)
        PyErr_SetObject(type, text);
    Py_XDECREF(text);
    return -1;
}

int raise_failure(const struct python_call *call)
{
    return PyErr_Occurred()
               ? -1
               : raise_status(call->op->base.state, call->frame.status, call->frame.message);
}

/* NULL if none is pending. */
static PyObject *take_exception(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (value && traceback)
        PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

int raise_about(const struct python_call *call, struct place place, PyObject *type,
                const char *format, ...)
{
    if (PyErr_Occurred() &&
        (!PyErr_ExceptionMatches(PyExc_Exception) || PyErr_ExceptionMatches(PyExc_MemoryError)))
        return -1; /* An interrupt, say, is no fault of the argument. */
    PyObject *cause = take_exception(), *message = NULL, *error = NULL;
    struct text name = LOCAL_TEXT(200);
    text_add_place(&name, place);
    va_list values;
    va_start(values, format);
    PyObject *rest = PyUnicode_FromFormatV(format, values);
    va_end(values);
    if (rest)
        message = PyUnicode_FromFormat(cause ? "%s: %s %U: %S" : "%s: %s %U", call->frame.name,
                                       name.data, rest, cause);
    if (message)
        error = PyObject_CallOneArg(type, message);
    if (error && cause)
        PyException_SetCause(error, Py_NewRef(cause));
    if (error)
        PyErr_SetObject(type, error);
    Py_XDECREF(error);
    Py_XDECREF(message);
    Py_XDECREF(rest);
    Py_XDECREF(cause);
    return -1;
}

int raise_wrong_kind(const struct python_call *call, struct place place, const char *wanted,
                     PyObject *given)
{
    return raise_about(call, place, PyExc_TypeError, "must be %s, got %s", wanted,
                       given == Py_None ? "None" : Py_TYPE(given)->tp_name);
}

int raise_unconvertible(const struct python_call *call, struct place place, const char *wanted)
{
    return raise_about(call, place,
                       PyErr_ExceptionMatches(PyExc_TypeError) ? PyExc_TypeError
                                                               : call->op->base.state->op_error,
                       "cannot be read as %s", wanted);
}

int keep_for_call(struct python_call *call, PyObject *object)
{
    if (!object)
        return -1;
    struct kept *kept = frame_take(&call->frame, sizeof *kept);
    if (!kept) {
        Py_DECREF(object);
        return raise_failure(call);
    }
    *kept = (struct kept){call->kept, object};
    call->kept = kept;
    return 0;
}

/* A DLPack deleter may run Python code, which must not see our exception. */
void release_kept(struct python_call *call, bool failed)
{
    PyObject *type = NULL, *value = NULL, *traceback = NULL;
    if (failed)
        PyErr_Fetch(&type, &value, &traceback);
    for (struct kept *kept = call->kept; kept; kept = kept->next)
        Py_DECREF(kept->object);
    if (failed)
        PyErr_Restore(type, value, traceback);
}
