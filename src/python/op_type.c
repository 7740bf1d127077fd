/* The type of every op's callable. What only introspection needs is made on first use, by
 * functions of open3dlike._runtime.introspection, so that importing stays cheap. */
#include "op_type.h"

#include <structmember.h>

#include "call.h"
#include "convert/convert.h"
#include "dispatch/dispatch.h"
#include "lookup.h"

static PyObject *ask_python(const char *function, PyObject *op)
{
    return call_in_module("open3dlike._runtime.introspection", function, "(O)", op);
}

/* If two threads race, both get the first one's answer. */
static PyObject *get_lazy(PyObject *self, void *function)
{
    PyObject *dict = ((struct dispatcher *)self)->dict, *value = NULL;
    PyObject *key = PyUnicode_FromFormat("_cached_%s", (const char *)function);
    if (key)
        value = Py_XNewRef(PyDict_GetItemWithError(dict, key));
    if (key && !value && !PyErr_Occurred()) {
        PyObject *made = ask_python(function, self);
        value = made ? Py_XNewRef(PyDict_SetDefault(dict, key, made)) : NULL;
        Py_XDECREF(made);
    }
    Py_XDECREF(key);
    return value;
}

static PyObject *get_result_type(PyObject *self, void *unused)
{
    (void)unused;
    return Py_XNewRef(op_result_type((struct op_object *)self));
}

static PyObject *get_description(PyObject *self, void *unused)
{
    (void)unused;
    char *json = o3l_describe(((struct op_object *)self)->schema);
    if (!json)
        return PyErr_NoMemory();
    PyObject *text = PyUnicode_DecodeUTF8(json, (Py_ssize_t)strlen(json), "replace");
    free(json);
    return text;
}

static PyObject *op_reduce(PyObject *self, PyObject *unused)
{
    (void)unused;
    return ask_python("reduce_op", self);
}

static PyObject *op_repr(PyObject *self)
{
    const o3l_schema *schema = ((struct op_object *)self)->schema;
    return PyUnicode_FromFormat("<op %s%s%s>", schema->name_space, *schema->name_space ? "::" : "",
                                schema->name);
}

/* Makes inspect and help() see a routine. Like a built-in function, an op never binds. */
static PyObject *op_get(PyObject *self, PyObject *instance, PyObject *owner)
{
    (void)instance, (void)owner;
    return Py_NewRef(self);
}

/* What the runtime makes of the type variable that these arguments share, for fake kernels. */
static PyObject *op_common_dtype(PyObject *self, PyObject *dtypes_by_place)
{
    const o3l_schema *schema = ((struct op_object *)self)->schema;
    PyObject *pairs = PySequence_Tuple(dtypes_by_place);
    o3l_dtype common = 0;
    for (Py_ssize_t i = 0; pairs && i < PyTuple_GET_SIZE(pairs); i++) {
        unsigned int place;
        const char *name;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(pairs, i), "Is", &place, &name)) {
            Py_CLEAR(pairs);
        } else if (place < (unsigned int)schema->argument_count) {
            const struct rule *rule = &schema->arguments[place].rule;
            o3l_dtype dtype =
                dtype_promote(dtype_named(name, strlen(name)), rule->dtypes, rule->role);
            if (dtype) /* An unusable one is for the real call to report. */
                common = common ? dtype_join(common, dtype, rule->dtypes) : dtype;
        }
    }
    if (!pairs)
        return NULL;
    Py_DECREF(pairs);
    return common ? PyUnicode_FromString(dtype_name(common)) : Py_NewRef(Py_None);
}

static int op_traverse(PyObject *self, visitproc visit, void *arg)
{
    PyObject *result_type = ((struct op_object *)self)->result_type;
    Py_VISIT(result_type);
    return dispatcher_traverse(self, visit, arg);
}

static void op_dealloc(PyObject *self)
{
    struct op_object *op = (struct op_object *)self;
    PyObject *result_type = op->result_type, *names = op->argument_names, *library = op->library;
    dispatcher_dealloc(self);
    Py_XDECREF(result_type);
    Py_XDECREF(names);
    Py_XDECREF(library);
}

static PyMemberDef op_members[] = {
    DISPATCHER_MEMBERS,
    {"_argument_names", T_OBJECT, offsetof(struct op_object, argument_names), READONLY, NULL},
    {0},
};

static PyGetSetDef op_attributes[] = {
    {"schema", get_lazy, NULL, "The op's parsed declaration.", "schema"},
    {"__doc__", get_lazy, NULL, NULL, "docstring"},
    {"__signature__", get_lazy, NULL, NULL, "signature"},
    {"__annotations__", get_lazy, NULL, NULL, "annotations"},
    {"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL},
    {"_result_type", get_result_type, NULL, NULL, NULL},
    {"_targets", dispatcher_get_targets, dispatcher_set_targets, NULL, NULL},
    {"_description", get_description, NULL, NULL, NULL},
    {0},
};

static PyMethodDef op_methods[] = {
    DISPATCHER_METHODS(op_call_native),
    {"__reduce__", op_reduce, METH_NOARGS, NULL},
    {"_call_directly", (PyCFunction)(void (*)(void))op_call_directly, METH_FASTCALL, NULL},
    {"_convert_argument", op_convert_argument, METH_VARARGS, NULL},
    {"_common_dtype", op_common_dtype, METH_O, NULL},
    {0},
};

static PyType_Slot op_slots[] = {
    {Py_tp_call, (void *)PyVectorcall_Call},
    {Py_tp_descr_get, (void *)op_get},
    {Py_tp_repr, (void *)op_repr},
    {Py_tp_traverse, (void *)op_traverse},
    {Py_tp_clear, (void *)dispatcher_clear},
    {Py_tp_dealloc, (void *)op_dealloc},
    {Py_tp_members, op_members},
    {Py_tp_getset, op_attributes},
    {Py_tp_methods, op_methods},
    {0, NULL},
};

PyType_Spec op_type_spec = {
    .name = "open3dlike.Op",
    .basicsize = sizeof(struct op_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL |
             Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = op_slots,
};

PyObject *op_new(const struct module_state *state, PyObject *library, const o3l_schema *schema,
                 PyObject *argument_names)
{
    struct op_object *op = (struct op_object *)state->op_type->tp_alloc(state->op_type, 0);
    if (!op)
        return NULL;
    op->base.vectorcall = op_call;
    op->library = Py_NewRef(library);
    op->argument_names = Py_NewRef(argument_names);
    op->schema = schema;
    op->base.state = state;
    for (int i = 0; i < schema->argument_count; i++)
        op->positional_count += !schema->arguments[i].keyword_only;
    if (!(op->base.dict = PyDict_New()))
        Py_CLEAR(op);
    return (PyObject *)op;
}
