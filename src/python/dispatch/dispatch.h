/* Dispatch by argument type. open3dlike/dispatch.py builds the checkers and targets that run here.
 */
#ifndef PYTHON_DISPATCH_DISPATCH_H
#define PYTHON_DISPATCH_DISPATCH_H

#include "dispatch/checkers.h"

extern PyType_Spec target_type_spec;
/* The chosen target's result, else what `native` gives. */
PyObject *dispatch_call(PyObject *self, PyObject *const *args, size_t flagged_count,
                        PyObject *keywords, vectorcallfunc native);
PyObject *dispatcher_register(PyObject *self, PyObject *args, PyObject *types);
PyObject *dispatcher_unregister(PyObject *self, PyObject *function);
PyObject *dispatcher_get_targets(PyObject *self, void *unused);
int dispatcher_set_targets(PyObject *self, PyObject *targets, void *unused);
int dispatcher_traverse(PyObject *self, visitproc visit, void *arg);
int dispatcher_clear(PyObject *self);
void dispatcher_dealloc(PyObject *self);

#define DISPATCHER_MEMBER(name, field)                                                             \
    {name, T_PYSSIZET, offsetof(struct dispatcher, field), READONLY, NULL}
#define DISPATCHER_MEMBERS                                                                         \
    DISPATCHER_MEMBER("__dictoffset__", dict),                                                     \
        DISPATCHER_MEMBER("__weaklistoffset__", weak_references),                                  \
        DISPATCHER_MEMBER("__vectorcalloffset__", vectorcall)

#define DISPATCHER_METHODS(native_method)                                                          \
    {"register", (PyCFunction)(void (*)(void))dispatcher_register, METH_VARARGS | METH_KEYWORDS,   \
     "register($self, function=None, /, **types)\n--\n\n"                                          \
     "A decorator that makes a function take over the calls whose arguments have these types.\n\n" \
     "With no types, they are read from its annotations. See open3dlike.dispatch."},               \
        {"unregister", dispatcher_unregister, METH_O,                                              \
         "unregister($self, function, /)\n--\n\nUndo every `register` of the function."},          \
        {"native", (PyCFunction)(void (*)(void))(native_method), METH_FASTCALL | METH_KEYWORDS,    \
         "native($self, /, *args, **kwargs)\n--\n\nThe same call, with no registered target."}

/* Whether dispatch_call could choose a target. */
static inline bool may_dispatch(const struct dispatcher *dispatcher, PyObject *const *args,
                                size_t flagged_count, PyObject *keywords)
{
    int reach = atomic_load_explicit(&dispatcher->reach, memory_order_relaxed);
    if (!reach || reach & REACHES_DEFAULTS)
        return reach;
    Py_ssize_t count =
        PyVectorcall_NARGS(flagged_count) + (keywords ? PyTuple_GET_SIZE(keywords) : 0);
    for (Py_ssize_t i = 0; i < count; i++)
        if (!is_plain(args[i]))
            return true;
    return false;
}

#endif
