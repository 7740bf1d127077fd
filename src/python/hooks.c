#include "hooks.h"

static const struct {
    const char *name;
    size_t offset;
} fields[] = {
#define DESCRIBE_HOOK(name) {#name, offsetof(struct hooks, name)},
    HOOKS(DESCRIBE_HOOK)};
enum { HOOK_COUNT = sizeof fields / sizeof *fields };

static _Atomic(PyObject *) *field_at(struct hooks *hooks, int place)
{
    return (_Atomic(PyObject *) *)((char *)hooks + fields[place].offset);
}

PyObject *register_hooks(PyObject *module, PyObject *args, PyObject *keywords)
{
    struct module_state *state = PyModule_GetState(module);
    Py_ssize_t known = 0;
    for (int i = 0; keywords && i < HOOK_COUNT; i++) {
        PyObject *hook = dict_item(keywords, fields[i].name), *unset = NULL;
        known += hook != NULL;
        if (hook && !atomic_compare_exchange_strong(field_at(&state->hooks, i), &unset, hook))
            Py_DECREF(hook);
    }
    if (PyTuple_GET_SIZE(args) || !keywords || known != PyDict_GET_SIZE(keywords))
        return PyErr_Format(PyExc_TypeError, "register_hooks takes only the names of hooks");
    Py_RETURN_NONE;
}

int visit_hooks(struct hooks *hooks, visitproc visit, void *arg)
{
    for (int i = 0; i < HOOK_COUNT; i++) {
        PyObject *hook = *field_at(hooks, i);
        Py_VISIT(hook);
    }
    return 0;
}

void clear_hooks(struct hooks *hooks)
{
    for (int i = HOOK_COUNT - 1; i >= 0; i--)
        Py_XDECREF(atomic_exchange(field_at(hooks, i), NULL));
}

PyObject *call_hook(PyObject *hook, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    if (args && !hook)
        PyErr_SetString(PyExc_RuntimeError, "open3dlike is not imported, or is shutting down");
    PyObject *answer = args && hook ? PyObject_CallObject(hook, args) : NULL;
    Py_XDECREF(args);
    return answer;
}
