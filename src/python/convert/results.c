/* An op's results as Python objects. */
#include "convert/convert.h"

#include <structmember.h>

#include "hooks.h"

static void handle_dealloc(PyObject *self)
{
    struct handle_object *object = (struct handle_object *)self;
    PyTypeObject *type = Py_TYPE(self);
    handle_free(object->handle);
    Py_DECREF(object->library);
    Py_XDECREF(object->sources);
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

static PyMemberDef handle_members[] = {
    {"sources", T_OBJECT_EX, offsetof(struct handle_object, sources), 0, NULL},
    {0},
};

static PyType_Slot handle_slots[] = {
    {Py_tp_getset, handle_attributes},
    {Py_tp_members, handle_members},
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

int check_result_type(PyObject *type)
{
    /* A struct sequence, which cannot be subclassed, has hidden items that we would not make. */
    if (PyType_Check(type) && PyType_IsSubtype((PyTypeObject *)type, &PyTuple_Type) &&
        PyType_HasFeature((PyTypeObject *)type, Py_TPFLAGS_BASETYPE))
        return 0;
    PyErr_SetString(PyExc_TypeError, "a result type must be a named tuple");
    return -1;
}

static PyObject *make_result_type(struct op_object *op)
{
    PyObject *type = call_hook(hooks_of(op)->result_type, "(O)", op), *earlier = NULL;
    if (type && check_result_type(type) == 0 &&
        atomic_compare_exchange_strong(&op->result_type, &earlier, type))
        return type;
    Py_XDECREF(type);
    return earlier;
}

PyObject *op_result_type(struct op_object *op)
{
    if (!op->result_type && op->original)
        op = (struct op_object *)op->original;
    PyObject *type = op->result_type;
    return type ? type : make_result_type(op);
}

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
        object->sources = Py_NewRef(Py_None);
    }
    return (PyObject *)object;
}

typedef PyObject *(*converter)(const struct python_call *call, const o3l_value *value);

/* Fills a new list or tuple, which it steals. */
static PyObject *fill(const struct python_call *call, PyObject *sequence,
                      const o3l_value *const *values, converter convert)
{
    for (Py_ssize_t i = 0; sequence && i < Py_SIZE(sequence); i++) {
        PyObject *item = convert(call, values[i]);
        if (item)
            PySequence_Fast_ITEMS(sequence)[i] = item;
        else
            Py_CLEAR(sequence);
    }
    return sequence;
}

static PyObject *scalar_to_python(const o3l_value *value)
{
    switch (value->kind) {
    case O3L_KIND_INT:
        return PyLong_FromLongLong(value->integer);
    case O3L_KIND_FLOAT:
        return PyFloat_FromDouble(value->real);
    case O3L_KIND_BOOL:
        return PyBool_FromLong(value->integer != 0);
    case O3L_KIND_STR:
        return PyUnicode_FromStringAndSize(value->text, value->length);
    default:
        Py_RETURN_NONE;
    }
}

/* That of the package ml_dtypes, which JAX uses too. */
COLD static PyObject *numpy_bfloat16(const struct python_call *call)
{
    return call_hook(hooks_of(call->op)->bfloat16_dtype, "(O)", call->op->caller);
}

/* Steals the ndarray, which holds a bfloat16 as its bits. */
static PyObject *with_its_dtype(const struct python_call *call, PyObject *ndarray, o3l_dtype dtype)
{
    if (dtype != O3L_BF16)
        return ndarray;
    PyObject *descr = numpy_bfloat16(call);
    PyObject *view = descr ? PyObject_CallMethod(ndarray, "view", "N", descr) : NULL;
    Py_DECREF(ndarray);
    return view;
}

static PyObject *array_to_python(const struct python_call *call, const o3l_value *value)
{
    void *owner = take_owner(value);
    if (call->route == ROUTE_NUMPY)
        return with_its_dtype(call, owner, value->array->dtype);
    const struct hooks *hooks = hooks_of(call->op);
    return give_through_dlpack(value->array, hooks->exchange_api, hooks->from_dlpack);
}

static PyObject *result_to_python(const struct python_call *call, const o3l_value *value)
{
    switch (value->kind) {
    case O3L_KIND_ARRAY:
        return array_to_python(call, value);
    case O3L_KIND_DTYPE:
        return value->dtype == O3L_BF16
                   ? numpy_bfloat16(call)
                   : (PyObject *)dtype_to_numpy(call->op->base.state, value->dtype);
    case O3L_KIND_HANDLE:
        return wrap_handle(call->op, value);
    case O3L_KIND_LIST:
        return fill(call, PyList_New(value->length), value->items, result_to_python);
    default:
        return scalar_to_python(value);
    }
}

static PyObject *copy_to_numpy(const struct python_call *call, const o3l_array *array)
{
    npy_intp strides[O3L_MAX_RANK];
    for (int axis = 0; array->strides && axis < array->rank; axis++)
        strides[axis] = array->strides[axis] * o3l_item_bytes(array->dtype);
    PyObject *view = PyArray_NewFromDescr(
        &PyArray_Type, dtype_to_numpy(call->op->base.state, array->dtype), array->rank,
        (npy_intp *)array->shape, array->strides ? strides : NULL, array->data, 0, NULL);
    PyObject *copy = view ? PyArray_NewCopy((PyArrayObject *)view, NPY_CORDER) : NULL;
    Py_XDECREF(view);
    return copy ? with_its_dtype(call, copy, array->dtype) : NULL;
}

PyObject *argument_to_python(const struct python_call *call, const o3l_value *value)
{
    switch (value->kind) {
    case O3L_KIND_ARRAY:
        return copy_to_numpy(call, value->array);
    case O3L_KIND_DTYPE:
        return PyUnicode_FromString(dtype_name(value->dtype));
    case O3L_KIND_LIST:
        return fill(call, PyList_New(value->length), value->items, argument_to_python);
    default:
        return scalar_to_python(value);
    }
}

PyObject *convert_results(struct python_call *call)
{
    struct op_object *op = call->op;
    int count = op->schema->result_count;
    if (op->schema->list_result)
        return fill(call, PyList_New(count), call->frame.results, result_to_python);
    if (count < 2)
        return count ? result_to_python(call, call->frame.results[0]) : Py_NewRef(Py_None);
    PyObject *type = op_result_type(op);
    return type ? fill(call, new_named_tuple((PyTypeObject *)type, count), call->frame.results,
                       result_to_python)
                : NULL;
}
