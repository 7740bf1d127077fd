/* An op's results as Python objects. */
#include "extension.h"

static void handle_dealloc(PyObject *self)
{
    struct handle_object *object = (struct handle_object *)self;
    PyTypeObject *type = Py_TYPE(self);
    handle_free(object->handle);
    Py_DECREF(object->library);
    type->tp_free(self);
    Py_DECREF(type);
}

static PyObject *handle_repr(PyObject *self)
{
    return PyUnicode_FromFormat("<Handle(%s)>", ((struct handle_object *)self)->handle->tag);
}

/* The sizes that its contract gave it. */
static PyObject *get_handle_shape(PyObject *self, void *unused)
{
    (void)unused;
    const struct handle *handle = ((struct handle_object *)self)->handle;
    return PyArray_IntTupleFromIntp(handle->rank, (const npy_intp *)handle->shape);
}

static PyGetSetDef handle_attributes[] = {{"_shape", get_handle_shape, NULL, NULL, NULL}, {0}};

static PyType_Slot handle_slots[] = {
    {Py_tp_getset, handle_attributes},
    {Py_tp_doc, "Opaque state that one op returns for other ops of its library to read."},
    {Py_tp_dealloc, (void *)handle_dealloc},
    {Py_tp_repr, (void *)handle_repr},
    {0, NULL},
};

PyType_Spec handle_type_spec = {
    .name = "open3dlike.Handle",
    .basicsize = sizeof(struct handle_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = handle_slots,
};

static void *take_owner(const o3l_value *value)
{
    struct product *product = (struct product *)value;
    void *owner = product->owner;
    product->owner = NULL;
    return owner;
}

static PyObject *wrap_handle(const struct op_object *op, const o3l_value *value)
{
    struct handle_object *object = PyObject_New(struct handle_object, op->base.state->handle_type);
    if (object) {
        object->handle = take_owner(value);
        object->library = Py_NewRef(op->library);
    }
    return (PyObject *)object;
}

static PyObject *convert_value(const struct python_call *call, const o3l_value *value);

/* Fills a new list or tuple, which it steals. */
static PyObject *fill(const struct python_call *call, PyObject *sequence,
                      const o3l_value *const *values)
{
    for (Py_ssize_t i = 0; sequence && i < Py_SIZE(sequence); i++) {
        PyObject *item = convert_value(call, values[i]);
        if (item)
            PySequence_Fast_ITEMS(sequence)[i] = item;
        else
            Py_CLEAR(sequence);
    }
    return sequence;
}

static PyObject *convert_value(const struct python_call *call, const o3l_value *value)
{
    switch (value->kind) {
    case O3L_KIND_ARRAY:
        return call->route == ROUTE_NUMPY ? take_owner(value)
                                          : tensor_from_ndarray(call, take_owner(value));
    case O3L_KIND_INT:
        return PyLong_FromLongLong(value->integer);
    case O3L_KIND_FLOAT:
        return PyFloat_FromDouble(value->real);
    case O3L_KIND_BOOL:
        return PyBool_FromLong(value->integer != 0);
    case O3L_KIND_STR:
        return PyUnicode_FromStringAndSize(value->text, value->length);
    case O3L_KIND_DTYPE:
        return (PyObject *)PyArray_DescrFromType(dtype_to_numpy(value->dtype));
    case O3L_KIND_HANDLE:
        return wrap_handle(call->op, value);
    case O3L_KIND_LIST:
        return fill(call, PyList_New(value->length), value->items);
    default:
        Py_RETURN_NONE;
    }
}

PyObject *convert_results(struct python_call *call)
{
    struct op_object *op = call->op;
    int count = op->schema->result_count;
    if (op->schema->list_result)
        return fill(call, PyList_New(count), call->frame.results);
    if (count < 2)
        return count ? convert_value(call, call->frame.results[0]) : Py_NewRef(Py_None);
    /* As tuple.__new__ would, without the Python __new__ of the named tuple. */
    PyObject *type = op_result_type(op);
    PyObject *items = type ? fill(call, PyTuple_New(count), call->frame.results) : NULL;
    PyObject *arguments = items ? PyTuple_Pack(1, items) : NULL;
    PyObject *result =
        arguments ? PyTuple_Type.tp_new((PyTypeObject *)type, arguments, NULL) : NULL;
    Py_XDECREF(arguments);
    Py_XDECREF(items);
    return result;
}
