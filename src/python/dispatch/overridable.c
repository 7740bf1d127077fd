#include "dispatch/overridable.h"

#include <structmember.h>

#include "dispatch/dispatch.h"

struct overridable {
    struct dispatcher base;
    PyObject *function;
};

static PyObject *call_function(PyObject *self, PyObject *const *args, size_t flagged_count,
                               PyObject *keywords)
{
    return PyObject_Vectorcall(((struct overridable *)self)->function, args, flagged_count,
                               keywords);
}

static PyObject *overridable_call(PyObject *self, PyObject *const *args, size_t flagged_count,
                                  PyObject *keywords)
{
    return may_dispatch((struct dispatcher *)self, args, flagged_count, keywords)
               ? dispatch_call(self, args, flagged_count, keywords, call_function)
               : call_function(self, args, flagged_count, keywords);
}

static PyObject *overridable_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
    static char *names[] = {"", NULL};
    PyObject *function;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "O", names, &function))
        return NULL;
    struct overridable *self = (struct overridable *)type->tp_alloc(type, 0);
    if (self) {
        self->base.vectorcall = overridable_call;
        self->base.state = state_of(type);
        self->function = Py_NewRef(function);
    }
    return (PyObject *)self;
}

static PyObject *overridable_get(PyObject *self, PyObject *instance, PyObject *owner)
{
    (void)owner;
    return instance && instance != Py_None ? PyMethod_New(self, instance) : Py_NewRef(self);
}

static PyObject *overridable_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<overridable %R>", ((struct overridable *)self)->function);
}

/* By name, as a function is. */
static PyObject *overridable_reduce(PyObject *self, PyObject *unused)
{
    (void)unused;
    return PyObject_GetAttrString(self, "__qualname__");
}

static int overridable_traverse(PyObject *self, visitproc visit, void *arg)
{
    Py_VISIT(((struct overridable *)self)->function);
    return dispatcher_traverse(self, visit, arg);
}

static void overridable_dealloc(PyObject *self)
{
    PyObject *function = ((struct overridable *)self)->function;
    dispatcher_dealloc(self);
    Py_XDECREF(function);
}

static PyMemberDef overridable_members[] = {DISPATCHER_MEMBERS, {0}};

static PyGetSetDef overridable_attributes[] = {
    {"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL},
    {"_targets", dispatcher_get_targets, dispatcher_set_targets, NULL, NULL},
    {0},
};

static PyMethodDef overridable_methods[] = {
    DISPATCHER_METHODS(call_function),
    {"__reduce__", overridable_reduce, METH_NOARGS, NULL},
    {0},
};

static PyType_Slot overridable_slots[] = {
    {Py_tp_new, (void *)overridable_new},
    {Py_tp_call, (void *)PyVectorcall_Call},
    {Py_tp_descr_get, (void *)overridable_get},
    {Py_tp_repr, (void *)overridable_repr},
    {Py_tp_traverse, (void *)overridable_traverse},
    {Py_tp_clear, (void *)dispatcher_clear},
    {Py_tp_dealloc, (void *)overridable_dealloc},
    {Py_tp_members, overridable_members},
    {Py_tp_getset, overridable_attributes},
    {Py_tp_methods, overridable_methods},
    {0, NULL},
};

PyType_Spec overridable_type_spec = {
    .name = "open3dlike.dispatch.Overridable",
    .basicsize = sizeof(struct overridable),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
             Py_TPFLAGS_IMMUTABLETYPE,
    .slots = overridable_slots,
};
