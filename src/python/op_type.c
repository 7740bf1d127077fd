/* The type of every op's callable. What only introspection needs is made on first use, by hooks,
 * so that importing stays cheap. */
#include "op_type.h"

#include <structmember.h>

#include "call.h"
#include "convert/convert.h"
#include "dispatch/dispatch.h"
#include "hooks.h"

/* Kept in the op's dict under `key`. If two threads race, both get the first one's answer. */
static PyObject *get_lazy(PyObject *self, const char *key, PyObject *hook)
{
    PyObject *dict = ((struct dispatcher *)self)->dict, *value = dict_item(dict, key);
    if (value)
        return value;
    PyObject *made = call_hook(hook, "(O)", self);
    value = made ? PyObject_CallMethod(dict, "setdefault", "sO", key, made) : NULL;
    Py_XDECREF(made);
    return value;
}

#define LAZY_GETTER(name)                                                                          \
    static PyObject *get_##name(PyObject *self, void *unused)                                      \
    {                                                                                              \
        (void)unused;                                                                              \
        return get_lazy(self, "_cached_" #name, hooks_of(self)->name);                             \
    }
LAZY_GETTER(schema)
LAZY_GETTER(docstring)
LAZY_GETTER(signature)
LAZY_GETTER(annotations)

static PyObject *get_result_type(PyObject *self, void *unused)
{
    (void)unused;
    struct op_object *op = (struct op_object *)self;
    bool has_one = op->schema->result_count > 1 && !op->schema->list_result;
    return Py_XNewRef(has_one ? op_result_type(op) : Py_None);
}

static PyObject *get_original(PyObject *self, void *unused)
{
    (void)unused;
    PyObject *original = ((struct op_object *)self)->original;
    return Py_NewRef(original ? original : self);
}

static PyObject *get_address(PyObject *self, void *unused)
{
    (void)unused;
    return PyLong_FromVoidPtr((void *)((struct op_object *)self)->schema);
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
    return call_hook(hooks_of(self)->reduce_op, "(O)", self);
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

static int set_caller(struct op_object *op, PyObject *caller)
{
    Py_XSETREF(op->caller, caller);
    op->caller_text = caller ? PyUnicode_AsUTF8(caller) : NULL;
    return op->caller_text ? 0 : -1;
}

static PyObject *copy_op(PyObject *self, PyObject *caller, PyObject *result_type, int thread_count)
{
    const struct op_object *op = (struct op_object *)self;
    struct op_object *copy =
        (struct op_object *)op_new(op->base.state, op->library, op->schema, op->keywords);
    if (!copy)
        return NULL;
    copy->original = get_original(self, NULL);
    copy->result_type = Py_XNewRef(result_type);
    copy->thread_count = thread_count;
    Py_SETREF(copy->base.dict, Py_NewRef(op->base.dict));
    if (set_caller(copy, Py_NewRef(caller)) < 0)
        Py_CLEAR(copy);
    return (PyObject *)copy;
}

static PyObject *op_named(PyObject *self, PyObject *args)
{
    PyObject *caller, *result_type = NULL;
    if (!PyArg_ParseTuple(args, "U|O:named", &caller, &result_type) ||
        (result_type && check_result_type(result_type) < 0))
        return NULL;
    return copy_op(self, caller, result_type, ((struct op_object *)self)->thread_count);
}

static PyObject *op_with_threads(PyObject *self, PyObject *args)
{
    const struct op_object *op = (struct op_object *)self;
    int count;
    if (!PyArg_ParseTuple(args, "i:with_threads", &count))
        return NULL;
    if (count < 1)
        return PyErr_Format(PyExc_ValueError, "with_threads needs at least 1, got %d", count);
    return copy_op(self, op->caller, op->result_type,
                   count < O3L_MAX_THREADS ? count : O3L_MAX_THREADS);
}

static int op_traverse(PyObject *self, visitproc visit, void *arg)
{
    PyObject *result_type = ((struct op_object *)self)->result_type;
    Py_VISIT(result_type);
    Py_VISIT(((struct op_object *)self)->original);
    return dispatcher_traverse(self, visit, arg);
}

static void op_dealloc(PyObject *self)
{
    struct op_object *op = (struct op_object *)self;
    PyObject *owned[] = {op->result_type, op->keywords, op->caller, op->original, op->library};
    dispatcher_dealloc(self);
    for (size_t i = 0; i < sizeof owned / sizeof(PyObject *); i++)
        Py_XDECREF(owned[i]);
}

static PyMemberDef op_members[] = {
    DISPATCHER_MEMBERS,
    {"keywords", T_OBJECT, offsetof(struct op_object, keywords), READONLY, NULL},
    {"caller", T_OBJECT, offsetof(struct op_object, caller), READONLY, NULL},
    {0},
};

static PyGetSetDef op_attributes[] = {
    {"schema", get_schema, NULL, "The op's parsed declaration.", NULL},
    {"__doc__", get_docstring, NULL, NULL, NULL},
    {"__signature__", get_signature, NULL, NULL, NULL},
    {"__annotations__", get_annotations, NULL, NULL, NULL},
    {"__dict__", PyObject_GenericGetDict, NULL, NULL, NULL},
    {"result_type", get_result_type, NULL, NULL, NULL},
    {"original", get_original, NULL, NULL, NULL},
    {"address", get_address, NULL, NULL, NULL},
    {"_targets", dispatcher_get_targets, dispatcher_set_targets, NULL, NULL},
    {"_description", get_description, NULL, NULL, NULL},
    {0},
};

static PyMethodDef op_methods[] = {
    DISPATCHER_METHODS(op_call_native),
    {"__reduce__", op_reduce, METH_NOARGS, NULL},
    {"named", op_named, METH_VARARGS, NULL},
    {"with_threads", op_with_threads, METH_VARARGS, NULL},
    {"bind", (PyCFunction)(void (*)(void))op_bind, METH_FASTCALL | METH_KEYWORDS, NULL},
    {"bind_types", (PyCFunction)(void (*)(void))op_bind_types, METH_FASTCALL, NULL},
    {"convert_argument", op_convert_argument, METH_VARARGS, NULL},
    {"call_by_place", (PyCFunction)(void (*)(void))op_call_by_place, METH_FASTCALL, NULL},
    {"call_directly", (PyCFunction)(void (*)(void))op_call_directly, METH_FASTCALL, NULL},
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
                 PyObject *keywords)
{
    struct op_object *op = (struct op_object *)state->op_type->tp_alloc(state->op_type, 0);
    if (!op)
        return NULL;
    op->base.vectorcall = op_call;
    op->library = Py_NewRef(library);
    op->keywords = Py_NewRef(keywords);
    op->schema = schema;
    op->base.state = state;
    for (int i = 0; i < schema->argument_count; i++)
        op->positional_count += !schema->arguments[i].keyword_only;
    dtype_set reals = dtype_bit(O3L_F16) | dtype_bit(O3L_BF16) | dtype_bit(O3L_F32) |
                      dtype_bit(O3L_F64) | dtype_bit(O3L_C64) | dtype_bit(O3L_C128);
    for (const struct parameter *each = schema->results;
         each < schema->results + schema->result_count; each++)
        op->may_carry_gradients |= each->kind == O3L_KIND_HANDLE ||
                                   (each->kind == O3L_KIND_ARRAY && each->rule.dtypes & reals);
    if (!(op->base.dict = PyDict_New()) || set_caller(op, PyUnicode_FromString(schema->name)) < 0)
        Py_CLEAR(op);
    return (PyObject *)op;
}
